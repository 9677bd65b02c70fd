# Cases for `promtool test rules`, with a sample each minute. Each check names every alert that fires then.
rule_files:
  - ../../../docs/prometheus-alerts.yml
evaluation_interval: 1m
tests:
  - name: a healthy job with a checkpoint of four minutes, beside jobs on TCP
    interval: 1m
    input_series:
      - {series: 'braid_info{braid_job="j",process="a",id="a"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="j",process="a",id="a"}', values: 0+60x70}
      - {series: 'braid_info{braid_job="j",process="b",id="b"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="j",process="b",id="b"}', values: 0+60x70}
      - {series: 'braid_info{braid_job="k",process="c",id="c"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="k",process="c",id="c"}', values: 0+60x70}
      - {series: 'braid_info{process="d",id="d"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{process="d",id="d"}', values: 0+60x70}
      - {series: 'braid_info{process="e",id="e"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{process="e",id="e"}', values: 0+60x70}
      - {series: 'braid_collective_seconds_total{braid_job="j",process="a",id="a"}', values: 0+20x70}
      - {series: 'braid_collectives_total{braid_job="j",process="a",id="a"}', values: 0+600x70}
      - {series: 'braid_collective_seconds_total{braid_job="j",process="b",id="b"}', values: 0+14x70}
      - {series: 'braid_collectives_total{braid_job="j",process="b",id="b"}', values: 0+600x70}
      - {series: 'braid_connections{braid_job="j",process="a",id="a",transport="ib"}', values: 4x70}
      - {series: 'braid_connections{braid_job="k",process="c",id="c",transport="socket"}', values: 4x70}
      - {series: 'braid_connections{process="d",id="d",transport="socket"}', values: 4x70}
      - {series: 'braid_connections{process="e",id="e",transport="ib"}', values: 4x70}
      - {series: 'braid_failovers_total{braid_job="j",process="a",id="a"}', values: 0x70}
      - {series: 'braid_failures_total{braid_job="j",process="a",id="a"}', values: 0x70}
      - {series: 'braid_stalled_connections{braid_job="j",process="a",id="a"}', values: 0x9 2x3 0x56}
      - {series: 'braid_collective_open_seconds{braid_job="j",process="a",id="a"}', values: 0x9 60+60x3 0x56}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, braid_job, process) (ALERTS{alertstate="firing"})', eval_time: 1m, exp_samples: []}
      - {expr: *firing, eval_time: 13m, exp_samples: []}
      - {expr: *firing, eval_time: 40m, exp_samples: []}

  - name: a process aborts its connections and exits cleanly
    interval: 1m
    input_series:
      - {series: 'braid_info{braid_job="j",process="a",id="a"}', values: 1x10 stale}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="j",process="a",id="a"}', values: 0+60x10 stale}
      - {series: 'braid_failures_total{braid_job="j",process="a",id="a"}', values: 0x9 3 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - {expr: *firing, eval_time: 12m, exp_samples: []}
      - {expr: *firing, eval_time: 20m, exp_samples: []}

  - name: a NIC fails, and a gap in the scrapes does not raise it again
    interval: 1m
    input_series:
      - {series: 'braid_info{braid_job="j",process="a",id="a"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="j",process="a",id="a"}', values: 0+60x70}
      - {series: 'braid_failovers_total{braid_job="j",process="a",id="a"}', values: 0x9 1x19 _x10 1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="BraidNicLost",braid_job="j",process="a"}', value: 1}
      - {expr: *firing, eval_time: 26m, exp_samples: []}
      - {expr: *firing, eval_time: 52m, exp_samples: []}

  - name: a connection falls to TCP, where its series start, and comes back
    interval: 1m
    input_series:
      - {series: 'braid_info{process="a",id="a"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{process="a",id="a"}', values: 0+60x70}
      - {series: 'braid_connections{process="a",id="a",transport="ib"}', values: 1x9 0x19 1x40}
      - {series: 'braid_connections{process="a",id="a",transport="socket"}', values: _x10 1x19 0x40}
      - {series: 'braid_failovers_total{process="a",id="a",transport="socket"}', values: _x10 1x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="BraidFellToTcp",process="a"}', value: 1}
          - {labels: '{alertname="BraidNicLost",process="a"}', value: 1}
      - {expr: *firing, eval_time: 31m, exp_samples: []}

  - name: one host of a job on RDMA starts on TCP
    interval: 1m
    input_series:
      - {series: 'braid_info{braid_job="j",process="a",id="a"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="j",process="a",id="a"}', values: 0+60x70}
      - {series: 'braid_info{braid_job="j",process="b",id="b"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="j",process="b",id="b"}', values: 0+60x70}
      - {series: 'braid_connections{braid_job="j",process="a",id="a",transport="ib"}', values: 4x70}
      - {series: 'braid_connections{braid_job="j",process="b",id="b",transport="socket"}', values: 4x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="BraidFellToTcp",braid_job="j",process="b"}', value: 1}

  - name: connections fail in two processes, and two exporters read one of them
    interval: 1m
    input_series:
      - {series: 'braid_info{braid_job="j",process="a",id="a",instance="x"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="j",process="a",id="a",instance="x"}', values: 0+60x70}
      - {series: 'braid_info{braid_job="j",process="a",id="a",instance="y"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="j",process="a",id="a",instance="y"}', values: 0+60x70}
      - {series: 'braid_info{braid_job="j",process="b",id="b"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="j",process="b",id="b"}', values: 0+60x70}
      - {series: 'braid_failures_total{braid_job="j",process="a",id="a",instance="x"}', values: 0x9 2x60}
      - {series: 'braid_failures_total{braid_job="j",process="a",id="a",instance="y"}', values: 0x9 2x60}
      - {series: 'braid_failures_total{braid_job="j",process="b",id="b"}', values: 0x9 1x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 26m, exp_samples: []}
    alert_rule_test:
      - alertname: BraidConnectionFailed
        eval_time: 12m
        exp_alerts:
          - exp_labels: {braid_job: j, severity: critical}
            exp_annotations:
              summary: >-
                Connections have failed in 2 of the processes of j.
                Run `braid report` on the job's metrics folder to find the first cause.

  - name: an unnamed job hangs
    interval: 1m
    input_series:
      - {series: 'braid_info{process="a",id="a"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{process="a",id="a"}', values: 0+60x70}
      - {series: 'braid_info{process="b",id="b"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{process="b",id="b"}', values: 0+60x70}
      - {series: 'braid_stalled_connections{process="a",id="a"}', values: 0x9 1x60}
      - {series: 'braid_stalled_connections{process="b",id="b"}', values: 0x9 1x60}
      - {series: 'braid_collective_open_seconds{process="a",id="a"}', values: 0x9 60+60x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="BraidStalled"}', value: 1}
      - expr: *firing
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="BraidStalled"}', value: 1}
          - {labels: '{alertname="BraidCollectiveStuck"}', value: 1}
    alert_rule_test:
      - alertname: BraidCollectiveStuck
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: >-
                A collective of an unnamed job has been open for 9m 0s.
                Run `braid report` on the job's metrics folder to find the rank that has not joined it.

  - name: one rank is late
    interval: 1m
    input_series:
      - {series: 'braid_info{braid_job="j",process="a",id="a"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="j",process="a",id="a"}', values: 0+60x70}
      - {series: 'braid_info{braid_job="j",process="b",id="b"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="j",process="b",id="b"}', values: 0+60x70}
      - {series: 'braid_info{braid_job="j",process="c",id="c"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="j",process="c",id="c"}', values: 0+60x70}
      - {series: 'braid_collective_seconds_total{braid_job="j",process="a",id="a"}', values: 0+30x70}
      - {series: 'braid_collectives_total{braid_job="j",process="a",id="a"}', values: 0+600x70}
      - {series: 'braid_collective_seconds_total{braid_job="j",process="b",id="b"}', values: 0+28x70}
      - {series: 'braid_collectives_total{braid_job="j",process="b",id="b"}', values: 0+600x70}
      - {series: 'braid_collective_seconds_total{braid_job="j",process="c",id="c"}', values: 0+6x70}
      - {series: 'braid_collectives_total{braid_job="j",process="c",id="c"}', values: 0+600x70}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="BraidRankLate",braid_job="j",process="c"}', value: 1}

  - name: one of two ranks is late
    interval: 1m
    input_series:
      - {series: 'braid_info{braid_job="j",process="a",id="a"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="j",process="a",id="a"}', values: 0+60x70}
      - {series: 'braid_info{braid_job="j",process="b",id="b"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="j",process="b",id="b"}', values: 0+60x70}
      - {series: 'braid_collective_seconds_total{braid_job="j",process="a",id="a"}', values: 0+36x70}
      - {series: 'braid_collectives_total{braid_job="j",process="a",id="a"}', values: 0+600x70}
      - {series: 'braid_collective_seconds_total{braid_job="j",process="b",id="b"}', values: 0+6x70}
      - {series: 'braid_collectives_total{braid_job="j",process="b",id="b"}', values: 0+600x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="BraidRankLate",braid_job="j",process="b"}', value: 1}

  - name: no rank is late, where one has another role
    interval: 1m
    input_series:
      - {series: 'braid_info{braid_job="j",process="a",id="a"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="j",process="a",id="a"}', values: 0+60x70}
      - {series: 'braid_info{braid_job="j",process="b",id="b"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="j",process="b",id="b"}', values: 0+60x70}
      - {series: 'braid_info{braid_job="j",process="c",id="c"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="j",process="c",id="c"}', values: 0+60x70}
      - {series: 'braid_collective_seconds_total{braid_job="j",process="a",id="a"}', values: 0+30x70}
      - {series: 'braid_collectives_total{braid_job="j",process="a",id="a"}', values: 0+600x70}
      - {series: 'braid_collective_seconds_total{braid_job="j",process="b",id="b"}', values: 0+28x70}
      - {series: 'braid_collectives_total{braid_job="j",process="b",id="b"}', values: 0+600x70}
      - {series: 'braid_collective_seconds_total{braid_job="j",process="c",id="c"}', values: 0+6x70}
      - {series: 'braid_collectives_total{braid_job="j",process="c",id="c"}', values: 0+200x70}
    promql_expr_test:
      - {expr: *firing, eval_time: 25m, exp_samples: []}

  - name: no rank is late, where all spend little time in collectives
    interval: 1m
    input_series:
      - {series: 'braid_info{braid_job="j",process="a",id="a"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="j",process="a",id="a"}', values: 0+60x70}
      - {series: 'braid_info{braid_job="j",process="b",id="b"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="j",process="b",id="b"}', values: 0+60x70}
      - {series: 'braid_collective_seconds_total{braid_job="j",process="a",id="a"}', values: 0+5x70}
      - {series: 'braid_collectives_total{braid_job="j",process="a",id="a"}', values: 0+600x70}
      - {series: 'braid_collective_seconds_total{braid_job="j",process="b",id="b"}', values: 0+0.5x70}
      - {series: 'braid_collectives_total{braid_job="j",process="b",id="b"}', values: 0+600x70}
    promql_expr_test:
      - {expr: *firing, eval_time: 25m, exp_samples: []}

  - name: no rank is late, where the processes may be of different jobs
    interval: 1m
    input_series:
      - {series: 'braid_info{process="a",id="a"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{process="a",id="a"}', values: 0+60x70}
      - {series: 'braid_info{process="b",id="b"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{process="b",id="b"}', values: 0+60x70}
      - {series: 'braid_info{braid_job="k",process="c",id="c"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="k",process="c",id="c"}', values: 0+60x70}
      - {series: 'braid_info{braid_job="l",process="d",id="d"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="l",process="d",id="d"}', values: 0+60x70}
      - {series: 'braid_collective_seconds_total{process="a",id="a"}', values: 0+36x70}
      - {series: 'braid_collectives_total{process="a",id="a"}', values: 0+600x70}
      - {series: 'braid_collective_seconds_total{process="b",id="b"}', values: 0+6x70}
      - {series: 'braid_collectives_total{process="b",id="b"}', values: 0+600x70}
      - {series: 'braid_collective_seconds_total{braid_job="k",process="c",id="c"}', values: 0+36x70}
      - {series: 'braid_collectives_total{braid_job="k",process="c",id="c"}', values: 0+600x70}
      - {series: 'braid_collective_seconds_total{braid_job="l",process="d",id="d"}', values: 0+6x70}
      - {series: 'braid_collectives_total{braid_job="l",process="d",id="d"}', values: 0+600x70}
    promql_expr_test:
      - {expr: *firing, eval_time: 25m, exp_samples: []}

  - name: a process dies, and its last gauges raise nothing
    interval: 1m
    input_series:
      - {series: 'braid_info{braid_job="j",process="a",id="a"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="j",process="a",id="a"}', values: 0+60x70}
      - {series: 'braid_info{braid_job="j",process="b",id="b"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="j",process="b",id="b"}', values: 0+60x5 300x64}
      - {series: 'braid_stalled_connections{braid_job="j",process="b",id="b"}', values: 0x4 1x65}
      - {series: 'braid_collective_open_seconds{braid_job="j",process="b",id="b"}', values: 0x4 500x65}
      - {series: 'braid_connections{braid_job="j",process="a",id="a",transport="ib"}', values: 4x70}
      - {series: 'braid_connections{braid_job="j",process="b",id="b",transport="socket"}', values: 0x4 1x65}
    promql_expr_test:
      - {expr: *firing, eval_time: 7m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="BraidProcessSilent",braid_job="j",process="b"}', value: 1}
      - {expr: *firing, eval_time: 66m, exp_samples: []}

  - name: a whole job is killed, and another goes on
    interval: 1m
    input_series:
      - {series: 'braid_info{braid_job="j",process="a",id="a"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="j",process="a",id="a"}', values: 0+60x5 300x64}
      - {series: 'braid_info{braid_job="j",process="b",id="b"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="j",process="b",id="b"}', values: 0+60x5 300x64}
      - {series: 'braid_info{braid_job="k",process="c",id="c"}', values: 1x70}
      - {series: 'braid_last_write_timestamp_seconds{braid_job="k",process="c",id="c"}', values: 0+60x70}
    promql_expr_test:
      - {expr: *firing, eval_time: 7m, exp_samples: []}
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="BraidJobSilent",braid_job="j"}', value: 1}
      - {expr: *firing, eval_time: 66m, exp_samples: []}
