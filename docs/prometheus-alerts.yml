# Alerts on Braid's metrics. Name this file under rule_files in prometheus.yml, and scrape at least once a minute.
#
# What hits every rank at once raises one alert for the job. Jobs without a name count as one job.
# A host that goes down takes its series with it, so keep your own alert on `up`.
groups:
  - name: braid
    rules:
      # A dead process leaves its file, with the gauges as they last stood. Several exporters may read one
      # shared folder, hence max and not sum.
      - record: braid:process_live
        expr: |
          max by (braid_job, process, id, rank) (braid_info)
            and on (process, id) (time() - braid_last_write_timestamp_seconds < 120)
      # For an hour, since nothing may ever remove the file.
      - record: braid:process_silent
        expr: |
          max by (braid_job, process, id, rank) (braid_info)
            and on (process, id) (time() - braid_last_write_timestamp_seconds < 3600)
            unless on (process, id) braid:process_live
      - record: braid:collective_time:ratio_rate10m
        expr: |
          max by (braid_job, process, id) (rate(braid_collective_seconds_total[10m]))
            * on (process, id) group_left (rank) braid:process_live
      - record: braid:collectives:rate10m
        expr: |
          max by (braid_job, process, id) (rate(braid_collectives_total[10m]))
            and on (process, id) braid:process_live

      # Not increase(), which misses a series that starts at 1, as it does after a move to another transport.
      - alert: BraidNicLost
        expr: |
          max by (braid_job, process, id) (
            braid_failovers_total > 0
              unless braid_failovers_total == last_over_time(braid_failovers_total[1h] offset 15m)
          )
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.process }} has moved traffic off a NIC that failed. The job goes on, perhaps slower.
            Run `braid report` on the job's metrics folder, and check the NICs and cables of that host and its peer.

      # A job that has only ever used TCP is taken to want it.
      - alert: BraidFellToTcp
        expr: |
          max by (braid_job, process, id) (
            braid_connections{transport="socket"} > 0
              and on (process, id) braid_connections{transport!="socket"}
            or
            braid_connections{transport="socket", braid_job!=""} > 0
              and on (braid_job) (
                braid_connections{transport!="socket"} > 0 and on (process, id) braid:process_live
              )
          ) and on (process, id) braid:process_live
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.process }} uses TCP in a job on RDMA, which slows every rank.
            Run `braid report` on the job's metrics folder, and `braid doctor` on that host.

      # An abort on the way out counts as a failure, but a clean exit then removes the file.
      - alert: BraidConnectionFailed
        expr: |
          count by (braid_job) (max by (braid_job, process, id) (
            braid_failures_total > 0
              unless braid_failures_total == last_over_time(braid_failures_total[1h] offset 15m)
          ))
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: >-
            Connections have failed in {{ $value }} of the processes of {{ or $labels.braid_job "an unnamed job" }}.
            Run `braid report` on the job's metrics folder to find the first cause.

      # Ranks also wait while one saves a checkpoint. Lengthen this and the next if that takes longer.
      - alert: BraidStalled
        expr: |
          count by (braid_job) (braid:process_live and on (process, id) braid_stalled_connections > 0)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Connections have stood still for five minutes in {{ or $labels.braid_job "an unnamed job" }}.
            Run `braid report` on the job's metrics folder to find the rank or link that the others wait for.

      # Before PyTorch's watchdog ends the job, at ten minutes.
      - alert: BraidCollectiveStuck
        expr: |
          max by (braid_job) (braid_collective_open_seconds > 480 and on (process, id) braid:process_live)
        labels:
          severity: critical
        annotations:
          summary: >-
            A collective of {{ or $labels.braid_job "an unnamed job" }} has been open for {{ humanizeDuration $value }}.
            Run `braid report` on the job's metrics folder to find the rank that has not joined it.

      # The last rank to arrive waits least. One that runs another number of collectives has another role.
      - alert: BraidRankLate
        expr: |
          braid:collective_time:ratio_rate10m{braid_job!=""}
            < on (braid_job) group_left ()
              (quantile by (braid_job) (0.5, braid:collective_time:ratio_rate10m) > 0.2) / 2
          and on (process, id) abs(
            braid:collectives:rate10m
              / on (braid_job) group_left () quantile by (braid_job) (0.5, braid:collectives:rate10m)
            - 1
          ) < 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            The other ranks of {{ $labels.braid_job }} wait for {{ $labels.process }}, which spends under half
            their time in collectives. Run `braid report` on the job's metrics folder, and check that
            process's GPU, CPU and data loading.

      - alert: BraidProcessSilent
        expr: braid:process_silent and on (braid_job) braid:process_live
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.process }} has stopped writing metrics while others go on: it is dead or frozen, or cannot
            write. Run `braid report` on the job's metrics folder. Remove its .prom file to end this alert.

      - alert: BraidJobSilent
        expr: count by (braid_job) (braid:process_silent unless on (braid_job) braid:process_live)
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: >-
            Every process of {{ or $labels.braid_job "an unnamed job" }} has stopped without a clean exit.
            Unless someone cancelled it, run `braid report` on the job's metrics folder.
