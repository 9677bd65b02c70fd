# Two nodes of an unchanged training image, over TCP, within the baseline pod security level.
# Put in your two images and your script. The training image needs NCCL 2.28.7 or later.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: train
spec:
  nprocPerNode: "8"
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: OnFailure
      template: &pod
        spec:
          initContainers:
            - name: braid
              image: YOUR-BRAID-IMAGE # from the Containerfile beside this file; it copies Braid to /braid
              volumeMounts:
                - { name: braid, mountPath: /braid }
          containers:
            - name: pytorch
              image: YOUR-TRAINING-IMAGE
              command: [torchrun, train.py]
              env:
                # A path leaves the image's LD_LIBRARY_PATH alone. Remove this entry to run on stock NCCL.
                - { name: NCCL_ENV_PLUGIN, value: /braid/lib/libnccl-env-braid.so }
                - { name: NCCL_DEBUG, value: WARN }
                - { name: NCCL_BRAID_METRICS_DIR, value: /braid-records }
              resources:
                limits:
                  nvidia.com/gpu: 8
              volumeMounts:
                - { name: braid, mountPath: /braid, readOnly: true }
                - { name: records, mountPath: /braid-records }
                - { name: shm, mountPath: /dev/shm }
          volumes:
            - { name: braid, emptyDir: {} }
            # This outlives a container. With a ReadWriteMany claim, `braid report` sees all pods, also after the job.
            - { name: records, emptyDir: {} }
            - { name: shm, emptyDir: { medium: Memory } }
    Worker:
      replicas: 1
      restartPolicy: OnFailure
      template: *pod
