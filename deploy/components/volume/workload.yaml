apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: any
spec:
  template:
    spec:
      securityContext:
        # A fresh volume belongs to root.
        fsGroup: 65532
        # Or else each mount would open the store's private files to the group.
        fsGroupChangePolicy: OnRootMismatch
