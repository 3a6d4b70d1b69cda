apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      initContainers:
        - name: warmlog
          image: warmlog
          restartPolicy: Always
          args:
            - run
            - --config=/etc/warmlog/warmlog.yaml
            - --probes=$(LISTEN_ON):9470
            # SIGTERM comes once the controller has gone, so there is little left to wait for.
            - --shutdown-grace=5s
          env:
            # In the environment, so that `kubectl exec … warmlog status` finds it too.
            - {name: WARMLOG_STORE, value: /var/lib/warmlog/store}
            # There is no /tmp, and some exports and readings of history need a scratch file.
            - {name: TMPDIR, value: /var/lib/warmlog}
            - {name: LISTEN_ON, value: 0.0.0.0}
          ports:
            - {name: warmlog-probes, containerPort: 9470}
          # /livez waits for the gateway's files, and not for the API server, the store or any feed.
          startupProbe:
            httpGet: {path: /livez, port: 9470}
            periodSeconds: 1
            failureThreshold: 120
          # A restart cuts the controller off from the gateway, so only a minute of silence brings one.
          livenessProbe:
            httpGet: {path: /livez, port: 9470}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: warmlog-store, mountPath: /var/lib/warmlog}
            - {name: warmlog-config, mountPath: /etc/warmlog, readOnly: true}
      volumes:
        - name: warmlog-config
          configMap: {name: warmlog}
