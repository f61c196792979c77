# Generated from deploy/helm/queuewake by `make generate`. Do not edit.
# No image is published: replace localhost/queuewake with your own. See docs/guides/install.md.
---
apiVersion: v1
kind: Namespace
metadata:
  name: queuewake
  labels:
    app.kubernetes.io/name: queuewake
    pod-security.kubernetes.io/enforce: restricted
---
# Source: queuewake/templates/priority-class.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: "queuewake"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
value: 1000000
description: For queuewake. While it is down, no sleeping worker wakes.
---
# Source: queuewake/templates/pod-disruption-budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "queuewake"
  namespace: "queuewake"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: queuewake
---
# Source: queuewake/templates/service-account.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "queuewake"
  namespace: "queuewake"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
# queuewake's own pods ask for the token.
automountServiceAccountToken: false
---
# Source: queuewake/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
  name: queuebrokers.queuewake.dev
spec:
  group: queuewake.dev
  names:
    categories:
    - queuewake
    kind: QueueBroker
    plural: queuebrokers
    shortNames:
    - qb
    singular: queuebroker
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.type
      name: Type
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.signals
      name: Signals
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Reason
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Redis or RabbitMQ that the QueueSignals of this namespace can read.
        properties:
          spec:
            description: A Redis or RabbitMQ that the QueueSignals of this namespace can read.
            properties:
              pollInterval:
                default: 1s
                description: How often its queues are read.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: write a duration from 100ms to 24h with the units h, m, s or ms, such as 90s or 1h30m
                  rule: self.matches('^([0-9]+([.][0-9]+)?(h|m|s|ms|us|ns))+$') && duration(self) >= duration('100ms') && duration(self) <= duration('24h')
              rabbitmq:
                description: A RabbitMQ vhost. Give this or redis.
                nullable: true
                properties:
                  kedaUrl:
                    description: "Reads a URL as KEDA reads a trigger's host: urlFrom may hold the management URL, and the last part of that\nURL's path is the vhost."
                    type: boolean
                  managementUrl:
                    description: The management API, as in `http://rabbit.shop:15672`. Without it, unacknowledged messages cannot be seen.
                    maxLength: 8192
                    nullable: true
                    type: string
                  managementUrlFrom:
                    description: The management URL, from a Secret.
                    nullable: true
                    properties:
                      secretKeyRef:
                        description: A key of a Secret in this namespace.
                        properties:
                          key:
                            description: The key in its data.
                            maxLength: 253
                            type: string
                          name:
                            description: The Secret.
                            maxLength: 253
                            type: string
                        required:
                        - key
                        - name
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .name
                          message: "write the name of a Secret in this namespace: lower-case letters, digits, '-' and '.'"
                          rule: self.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                        - fieldPath: .key
                          message: "write a key of the Secret: letters, digits, '-', '_' and '.'"
                          rule: self.key.matches('^[-._a-zA-Z0-9]+$')
                    required:
                    - secretKeyRef
                    type: object
                  passwordFrom:
                    description: The password, from a Secret. It wins over the URL's.
                    nullable: true
                    properties:
                      secretKeyRef:
                        description: A key of a Secret in this namespace.
                        properties:
                          key:
                            description: The key in its data.
                            maxLength: 253
                            type: string
                          name:
                            description: The Secret.
                            maxLength: 253
                            type: string
                        required:
                        - key
                        - name
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .name
                          message: "write the name of a Secret in this namespace: lower-case letters, digits, '-' and '.'"
                          rule: self.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                        - fieldPath: .key
                          message: "write a key of the Secret: letters, digits, '-', '_' and '.'"
                          rule: self.key.matches('^[-._a-zA-Z0-9]+$')
                    required:
                    - secretKeyRef
                    type: object
                  tls:
                    description: Whom to trust on the amqps and https URLs, and a client certificate for them.
                    nullable: true
                    properties:
                      caFrom:
                        description: PEM certificates to trust in place of the system's, from a Secret.
                        nullable: true
                        properties:
                          secretKeyRef:
                            description: A key of a Secret in this namespace.
                            properties:
                              key:
                                description: The key in its data.
                                maxLength: 253
                                type: string
                              name:
                                description: The Secret.
                                maxLength: 253
                                type: string
                            required:
                            - key
                            - name
                            type: object
                            x-kubernetes-validations:
                            - fieldPath: .name
                              message: "write the name of a Secret in this namespace: lower-case letters, digits, '-' and '.'"
                              rule: self.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                            - fieldPath: .key
                              message: "write a key of the Secret: letters, digits, '-', '_' and '.'"
                              rule: self.key.matches('^[-._a-zA-Z0-9]+$')
                        required:
                        - secretKeyRef
                        type: object
                      certFrom:
                        description: A client certificate and its chain as PEM, from a Secret.
                        nullable: true
                        properties:
                          secretKeyRef:
                            description: A key of a Secret in this namespace.
                            properties:
                              key:
                                description: The key in its data.
                                maxLength: 253
                                type: string
                              name:
                                description: The Secret.
                                maxLength: 253
                                type: string
                            required:
                            - key
                            - name
                            type: object
                            x-kubernetes-validations:
                            - fieldPath: .name
                              message: "write the name of a Secret in this namespace: lower-case letters, digits, '-' and '.'"
                              rule: self.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                            - fieldPath: .key
                              message: "write a key of the Secret: letters, digits, '-', '_' and '.'"
                              rule: self.key.matches('^[-._a-zA-Z0-9]+$')
                        required:
                        - secretKeyRef
                        type: object
                      keyFrom:
                        description: Its key as PEM, from a Secret.
                        nullable: true
                        properties:
                          secretKeyRef:
                            description: A key of a Secret in this namespace.
                            properties:
                              key:
                                description: The key in its data.
                                maxLength: 253
                                type: string
                              name:
                                description: The Secret.
                                maxLength: 253
                                type: string
                            required:
                            - key
                            - name
                            type: object
                            x-kubernetes-validations:
                            - fieldPath: .name
                              message: "write the name of a Secret in this namespace: lower-case letters, digits, '-' and '.'"
                              rule: self.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                            - fieldPath: .key
                              message: "write a key of the Secret: letters, digits, '-', '_' and '.'"
                              rule: self.key.matches('^[-._a-zA-Z0-9]+$')
                        required:
                        - secretKeyRef
                        type: object
                      serverName:
                        description: The name that the server's certificate must bear, in place of the host's.
                        maxLength: 253
                        minLength: 1
                        nullable: true
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: give both certFrom and keyFrom, or neither
                      rule: has(self.certFrom) == has(self.keyFrom)
                  url:
                    description: The AMQP address, as in amqp://rabbit.shop:5672/%2f.
                    maxLength: 8192
                    nullable: true
                    type: string
                  urlFrom:
                    description: The AMQP URL, from a Secret.
                    nullable: true
                    properties:
                      secretKeyRef:
                        description: A key of a Secret in this namespace.
                        properties:
                          key:
                            description: The key in its data.
                            maxLength: 253
                            type: string
                          name:
                            description: The Secret.
                            maxLength: 253
                            type: string
                        required:
                        - key
                        - name
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .name
                          message: "write the name of a Secret in this namespace: lower-case letters, digits, '-' and '.'"
                          rule: self.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                        - fieldPath: .key
                          message: "write a key of the Secret: letters, digits, '-', '_' and '.'"
                          rule: self.key.matches('^[-._a-zA-Z0-9]+$')
                    required:
                    - secretKeyRef
                    type: object
                  usernameFrom:
                    description: The user, from a Secret. It wins over the URL's.
                    nullable: true
                    properties:
                      secretKeyRef:
                        description: A key of a Secret in this namespace.
                        properties:
                          key:
                            description: The key in its data.
                            maxLength: 253
                            type: string
                          name:
                            description: The Secret.
                            maxLength: 253
                            type: string
                        required:
                        - key
                        - name
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .name
                          message: "write the name of a Secret in this namespace: lower-case letters, digits, '-' and '.'"
                          rule: self.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                        - fieldPath: .key
                          message: "write a key of the Secret: letters, digits, '-', '_' and '.'"
                          rule: self.key.matches('^[-._a-zA-Z0-9]+$')
                    required:
                    - secretKeyRef
                    type: object
                  vhost:
                    description: The vhost, as typed. It wins over the URL's.
                    maxLength: 255
                    minLength: 1
                    nullable: true
                    type: string
                  wakeBudgetPercent:
                    default: 10
                    description: The share of one broker core that this polling may take, by estimate. 0 turns it off.
                    format: int32
                    maximum: 100.0
                    minimum: 0.0
                    type: integer
                  wakePollInterval:
                    default: 100ms
                    description: How often the queues of sleeping workloads are polled, where wakeBudgetPercent allows.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration from 10ms to 1m with the units h, m, s or ms, such as 90s or 1h30m
                      rule: self.matches('^([0-9]+([.][0-9]+)?(h|m|s|ms|us|ns))+$') && duration(self) >= duration('10ms') && duration(self) <= duration('1m')
                type: object
                x-kubernetes-validations:
                - message: give url or urlFrom, not both
                  rule: "!(has(self.url) && has(self.urlFrom))"
                - message: give managementUrl or managementUrlFrom, not both
                  rule: "!(has(self.managementUrl) && has(self.managementUrlFrom))"
                - message: give at least one of url, urlFrom, managementUrl and managementUrlFrom
                  rule: has(self.url) || has(self.urlFrom) || has(self.managementUrl) || has(self.managementUrlFrom)
                - fieldPath: .url
                  message: start the URL with amqp:// or amqps://
                  rule: "!has(self.url) || self.url.matches('^(?i)(amqp|amqps|pyamqp|librabbitmq)://')"
                - fieldPath: .managementUrl
                  message: start the URL with http:// or https://
                  rule: "!has(self.managementUrl) || self.managementUrl.matches('^(?i)(http|https)://')"
              redis:
                description: A Redis or Valkey server. Give this or rabbitmq.
                nullable: true
                properties:
                  addressFrom:
                    description: The server as host:port, from a Secret. Beside sentinel or cluster, it lists their addresses, with commas.
                    nullable: true
                    properties:
                      secretKeyRef:
                        description: A key of a Secret in this namespace.
                        properties:
                          key:
                            description: The key in its data.
                            maxLength: 253
                            type: string
                          name:
                            description: The Secret.
                            maxLength: 253
                            type: string
                        required:
                        - key
                        - name
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .name
                          message: "write the name of a Secret in this namespace: lower-case letters, digits, '-' and '.'"
                          rule: self.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                        - fieldPath: .key
                          message: "write a key of the Secret: letters, digits, '-', '_' and '.'"
                          rule: self.key.matches('^[-._a-zA-Z0-9]+$')
                    required:
                    - secretKeyRef
                    type: object
                  cluster:
                    description: A Redis Cluster. A URL beside it gives only the login and TLS.
                    nullable: true
                    properties:
                      addresses:
                        description: Some of its nodes, as host:port. One entry may hold several, with commas between them.
                        items:
                          description: A URL or an address, which may hold a password.
                          maxLength: 8192
                          type: string
                        maxItems: 32
                        minItems: 1
                        type: array
                    type: object
                  database:
                    description: The database number. It wins over the URL's.
                    format: int32
                    maximum: 2147483647.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  passwordFrom:
                    description: The password, from a Secret. It wins over the URL's.
                    nullable: true
                    properties:
                      secretKeyRef:
                        description: A key of a Secret in this namespace.
                        properties:
                          key:
                            description: The key in its data.
                            maxLength: 253
                            type: string
                          name:
                            description: The Secret.
                            maxLength: 253
                            type: string
                        required:
                        - key
                        - name
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .name
                          message: "write the name of a Secret in this namespace: lower-case letters, digits, '-' and '.'"
                          rule: self.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                        - fieldPath: .key
                          message: "write a key of the Secret: letters, digits, '-', '_' and '.'"
                          rule: self.key.matches('^[-._a-zA-Z0-9]+$')
                    required:
                    - secretKeyRef
                    type: object
                  portFrom:
                    description: The port, or one for each host, from a Secret. With it, addressFrom holds only hosts.
                    nullable: true
                    properties:
                      secretKeyRef:
                        description: A key of a Secret in this namespace.
                        properties:
                          key:
                            description: The key in its data.
                            maxLength: 253
                            type: string
                          name:
                            description: The Secret.
                            maxLength: 253
                            type: string
                        required:
                        - key
                        - name
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .name
                          message: "write the name of a Secret in this namespace: lower-case letters, digits, '-' and '.'"
                          rule: self.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                        - fieldPath: .key
                          message: "write a key of the Secret: letters, digits, '-', '_' and '.'"
                          rule: self.key.matches('^[-._a-zA-Z0-9]+$')
                    required:
                    - secretKeyRef
                    type: object
                  sentinel:
                    description: Sentinels that name the primary. A URL beside them gives only the login, the database and TLS.
                    nullable: true
                    properties:
                      addresses:
                        description: The Sentinels, as host:port. One entry may hold several, with commas between them. A sentinel URL may give them instead.
                        items:
                          description: A URL or an address, which may hold a password.
                          maxLength: 8192
                          type: string
                        maxItems: 32
                        type: array
                      master:
                        description: The name under which the Sentinels know the primary.
                        maxLength: 253
                        minLength: 1
                        type: string
                      passwordFrom:
                        description: The Sentinels' own password, from a Secret.
                        nullable: true
                        properties:
                          secretKeyRef:
                            description: A key of a Secret in this namespace.
                            properties:
                              key:
                                description: The key in its data.
                                maxLength: 253
                                type: string
                              name:
                                description: The Secret.
                                maxLength: 253
                                type: string
                            required:
                            - key
                            - name
                            type: object
                            x-kubernetes-validations:
                            - fieldPath: .name
                              message: "write the name of a Secret in this namespace: lower-case letters, digits, '-' and '.'"
                              rule: self.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                            - fieldPath: .key
                              message: "write a key of the Secret: letters, digits, '-', '_' and '.'"
                              rule: self.key.matches('^[-._a-zA-Z0-9]+$')
                        required:
                        - secretKeyRef
                        type: object
                      tls:
                        description: TLS to the Sentinels. Left out, it is as to the primary.
                        nullable: true
                        properties:
                          caFrom:
                            description: PEM certificates to trust in place of the system's, from a Secret.
                            nullable: true
                            properties:
                              secretKeyRef:
                                description: A key of a Secret in this namespace.
                                properties:
                                  key:
                                    description: The key in its data.
                                    maxLength: 253
                                    type: string
                                  name:
                                    description: The Secret.
                                    maxLength: 253
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                                x-kubernetes-validations:
                                - fieldPath: .name
                                  message: "write the name of a Secret in this namespace: lower-case letters, digits, '-' and '.'"
                                  rule: self.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                - fieldPath: .key
                                  message: "write a key of the Secret: letters, digits, '-', '_' and '.'"
                                  rule: self.key.matches('^[-._a-zA-Z0-9]+$')
                            required:
                            - secretKeyRef
                            type: object
                          certFrom:
                            description: A client certificate and its chain as PEM, from a Secret.
                            nullable: true
                            properties:
                              secretKeyRef:
                                description: A key of a Secret in this namespace.
                                properties:
                                  key:
                                    description: The key in its data.
                                    maxLength: 253
                                    type: string
                                  name:
                                    description: The Secret.
                                    maxLength: 253
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                                x-kubernetes-validations:
                                - fieldPath: .name
                                  message: "write the name of a Secret in this namespace: lower-case letters, digits, '-' and '.'"
                                  rule: self.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                - fieldPath: .key
                                  message: "write a key of the Secret: letters, digits, '-', '_' and '.'"
                                  rule: self.key.matches('^[-._a-zA-Z0-9]+$')
                            required:
                            - secretKeyRef
                            type: object
                          keyFrom:
                            description: Its key as PEM, from a Secret.
                            nullable: true
                            properties:
                              secretKeyRef:
                                description: A key of a Secret in this namespace.
                                properties:
                                  key:
                                    description: The key in its data.
                                    maxLength: 253
                                    type: string
                                  name:
                                    description: The Secret.
                                    maxLength: 253
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                                x-kubernetes-validations:
                                - fieldPath: .name
                                  message: "write the name of a Secret in this namespace: lower-case letters, digits, '-' and '.'"
                                  rule: self.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                - fieldPath: .key
                                  message: "write a key of the Secret: letters, digits, '-', '_' and '.'"
                                  rule: self.key.matches('^[-._a-zA-Z0-9]+$')
                            required:
                            - secretKeyRef
                            type: object
                          serverName:
                            description: The name that the server's certificate must bear, in place of the host's.
                            maxLength: 253
                            minLength: 1
                            nullable: true
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: give both certFrom and keyFrom, or neither
                          rule: has(self.certFrom) == has(self.keyFrom)
                      usernameFrom:
                        description: The Sentinels' own user, from a Secret.
                        nullable: true
                        properties:
                          secretKeyRef:
                            description: A key of a Secret in this namespace.
                            properties:
                              key:
                                description: The key in its data.
                                maxLength: 253
                                type: string
                              name:
                                description: The Secret.
                                maxLength: 253
                                type: string
                            required:
                            - key
                            - name
                            type: object
                            x-kubernetes-validations:
                            - fieldPath: .name
                              message: "write the name of a Secret in this namespace: lower-case letters, digits, '-' and '.'"
                              rule: self.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                            - fieldPath: .key
                              message: "write a key of the Secret: letters, digits, '-', '_' and '.'"
                              rule: self.key.matches('^[-._a-zA-Z0-9]+$')
                        required:
                        - secretKeyRef
                        type: object
                    required:
                    - master
                    type: object
                  tls:
                    description: Turns TLS on, as a rediss URL does, and says whom to trust.
                    nullable: true
                    properties:
                      caFrom:
                        description: PEM certificates to trust in place of the system's, from a Secret.
                        nullable: true
                        properties:
                          secretKeyRef:
                            description: A key of a Secret in this namespace.
                            properties:
                              key:
                                description: The key in its data.
                                maxLength: 253
                                type: string
                              name:
                                description: The Secret.
                                maxLength: 253
                                type: string
                            required:
                            - key
                            - name
                            type: object
                            x-kubernetes-validations:
                            - fieldPath: .name
                              message: "write the name of a Secret in this namespace: lower-case letters, digits, '-' and '.'"
                              rule: self.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                            - fieldPath: .key
                              message: "write a key of the Secret: letters, digits, '-', '_' and '.'"
                              rule: self.key.matches('^[-._a-zA-Z0-9]+$')
                        required:
                        - secretKeyRef
                        type: object
                      certFrom:
                        description: A client certificate and its chain as PEM, from a Secret.
                        nullable: true
                        properties:
                          secretKeyRef:
                            description: A key of a Secret in this namespace.
                            properties:
                              key:
                                description: The key in its data.
                                maxLength: 253
                                type: string
                              name:
                                description: The Secret.
                                maxLength: 253
                                type: string
                            required:
                            - key
                            - name
                            type: object
                            x-kubernetes-validations:
                            - fieldPath: .name
                              message: "write the name of a Secret in this namespace: lower-case letters, digits, '-' and '.'"
                              rule: self.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                            - fieldPath: .key
                              message: "write a key of the Secret: letters, digits, '-', '_' and '.'"
                              rule: self.key.matches('^[-._a-zA-Z0-9]+$')
                        required:
                        - secretKeyRef
                        type: object
                      keyFrom:
                        description: Its key as PEM, from a Secret.
                        nullable: true
                        properties:
                          secretKeyRef:
                            description: A key of a Secret in this namespace.
                            properties:
                              key:
                                description: The key in its data.
                                maxLength: 253
                                type: string
                              name:
                                description: The Secret.
                                maxLength: 253
                                type: string
                            required:
                            - key
                            - name
                            type: object
                            x-kubernetes-validations:
                            - fieldPath: .name
                              message: "write the name of a Secret in this namespace: lower-case letters, digits, '-' and '.'"
                              rule: self.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                            - fieldPath: .key
                              message: "write a key of the Secret: letters, digits, '-', '_' and '.'"
                              rule: self.key.matches('^[-._a-zA-Z0-9]+$')
                        required:
                        - secretKeyRef
                        type: object
                      serverName:
                        description: The name that the server's certificate must bear, in place of the host's.
                        maxLength: 253
                        minLength: 1
                        nullable: true
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: give both certFrom and keyFrom, or neither
                      rule: has(self.certFrom) == has(self.keyFrom)
                  url:
                    description: The server, as in redis://redis.shop:6379/0.
                    maxLength: 8192
                    nullable: true
                    type: string
                  urlFrom:
                    description: The URL, from a Secret.
                    nullable: true
                    properties:
                      secretKeyRef:
                        description: A key of a Secret in this namespace.
                        properties:
                          key:
                            description: The key in its data.
                            maxLength: 253
                            type: string
                          name:
                            description: The Secret.
                            maxLength: 253
                            type: string
                        required:
                        - key
                        - name
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .name
                          message: "write the name of a Secret in this namespace: lower-case letters, digits, '-' and '.'"
                          rule: self.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                        - fieldPath: .key
                          message: "write a key of the Secret: letters, digits, '-', '_' and '.'"
                          rule: self.key.matches('^[-._a-zA-Z0-9]+$')
                    required:
                    - secretKeyRef
                    type: object
                  usernameFrom:
                    description: The user, from a Secret. It wins over the URL's.
                    nullable: true
                    properties:
                      secretKeyRef:
                        description: A key of a Secret in this namespace.
                        properties:
                          key:
                            description: The key in its data.
                            maxLength: 253
                            type: string
                          name:
                            description: The Secret.
                            maxLength: 253
                            type: string
                        required:
                        - key
                        - name
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .name
                          message: "write the name of a Secret in this namespace: lower-case letters, digits, '-' and '.'"
                          rule: self.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                        - fieldPath: .key
                          message: "write a key of the Secret: letters, digits, '-', '_' and '.'"
                          rule: self.key.matches('^[-._a-zA-Z0-9]+$')
                    required:
                    - secretKeyRef
                    type: object
                type: object
                x-kubernetes-validations:
                - message: give url or urlFrom, not both
                  rule: "!(has(self.url) && has(self.urlFrom))"
                - message: give sentinel or cluster, not both
                  rule: "!(has(self.sentinel) && has(self.cluster))"
                - message: give one of url, urlFrom, sentinel and cluster, or addressFrom
                  rule: has(self.url) || has(self.urlFrom) || has(self.addressFrom) || has(self.sentinel) || has(self.cluster)
                - message: give url or addressFrom, not both
                  rule: "!(has(self.url) && has(self.addressFrom))"
                - message: give urlFrom or addressFrom, not both
                  rule: "!(has(self.urlFrom) && has(self.addressFrom))"
                - message: give addressFrom beside portFrom
                  rule: "!has(self.portFrom) || has(self.addressFrom)"
                - message: give cluster.addresses or addressFrom
                  rule: "!has(self.cluster) || has(self.cluster.addresses) || has(self.addressFrom)"
                - fieldPath: .url
                  message: start the URL with redis:// or rediss://
                  rule: "!has(self.url) || self.url.matches('^(?i)(redis|rediss|valkey|valkeys|tls|redis[+]ssl|redis[+]tls|sentinel)://')"
            type: object
            x-kubernetes-validations:
            - message: give exactly one of redis, rabbitmq
              rule: "(has(self.redis) ? 1 : 0) + (has(self.rabbitmq) ? 1 : 0) == 1"
          status:
            description: What queuewake last found.
            nullable: true
            properties:
              conditions:
                description: Ready is True while the broker answers.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              signals:
                description: How many QueueSignals read this broker.
                format: int64
                minimum: 0.0
                nullable: true
                type: integer
              type:
                description: redis or rabbitmq.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: QueueBroker
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: queuewake/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
  name: queuesignals.queuewake.dev
spec:
  group: queuewake.dev
  names:
    categories:
    - queuewake
    kind: QueueSignal
    plural: queuesignals
    shortNames:
    - qs
    singular: queuesignal
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.depth
      name: Depth
      type: integer
    - jsonPath: .status.oldestSince
      name: Oldest
      type: date
    - jsonPath: .status.servedDepth
      name: Served
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.reason
      name: Reason
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The backlog of some queues, served to HPAs as queue_depth and oldest_message_age_seconds.
        properties:
          spec:
            description: The backlog of some queues, served to HPAs as queue_depth and oldest_message_age_seconds.
            properties:
              broker:
                description: The QueueBroker to read, in this namespace.
                maxLength: 253
                type: string
              hpa:
                description: The HPA that reads this signal through Prometheus. One that asks queuewake's metrics APIs need not be named.
                maxLength: 253
                nullable: true
                type: string
              keepWarm:
                description: Times of the week at which replicas are asked for, with or without work.
                items:
                  description: A time of the week at which replicas are asked for.
                  properties:
                    days:
                      description: The days on which it begins. Left out, it is every day.
                      items:
                        enum:
                        - Mon
                        - Tue
                        - Wed
                        - Thu
                        - Fri
                        - Sat
                        - Sun
                        type: string
                      maxItems: 7
                      type: array
                    from:
                      description: When it begins, such as "08:00".
                      maxLength: 16
                      type: string
                      x-kubernetes-validations:
                      - message: write a time from 00:00 to 23:59, such as 08:00
                        rule: self.matches('^([01][0-9]|2[0-3]):[0-5][0-9]$')
                    replicas:
                      default: 1
                      description: No fewer replicas are asked for.
                      format: uint32
                      maximum: 10000.0
                      minimum: 1.0
                      type: integer
                    timeZone:
                      description: An IANA time zone, such as Europe/Berlin or UTC.
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: write an IANA time zone, such as Europe/Berlin or UTC
                        rule: self.matches('^[A-Z]') && self != 'Local' && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0
                    to:
                      description: When it ends. A time that is not after `from` is on the next day.
                      maxLength: 16
                      type: string
                      x-kubernetes-validations:
                      - message: write a time from 00:00 to 23:59, such as 08:00
                        rule: self.matches('^([01][0-9]|2[0-3]):[0-5][0-9]$')
                  required:
                  - from
                  - timeZone
                  - to
                  type: object
                maxItems: 32
                type: array
              linger:
                description: "The served depth stays at 1 or more for this long after work or traffic was seen. Left out, it is 30s where\nrunning jobs can be seen, and 30m where they cannot: there, set it to the longest job."
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: write a duration from 0s to 8760h with the units h, m, s or ms, such as 90s or 1h30m
                  rule: self.matches('^([0-9]+([.][0-9]+)?(h|m|s|ms|us|ns))+$') && duration(self) >= duration('0s') && duration(self) <= duration('8760h')
              lookAhead:
                default: 30s
                description: Delayed work counts as depth when its time is nearer than this.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: write a duration from 0s to 8760h with the units h, m, s or ms, such as 90s or 1h30m
                  rule: self.matches('^([0-9]+([.][0-9]+)?(h|m|s|ms|us|ns))+$') && duration(self) >= duration('0s') && duration(self) <= duration('8760h')
              maxSampleAge:
                default: 1m
                description: A reading older than this is not served.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: write a duration from 1s to 8760h with the units h, m, s or ms, such as 90s or 1h30m
                  rule: self.matches('^([0-9]+([.][0-9]+)?(h|m|s|ms|us|ns))+$') && duration(self) >= duration('1s') && duration(self) <= duration('8760h')
              maxWait:
                description: "The longest that an item should wait. With it, the signal also serves desired_replicas: the fewest pods that keep\nthat wait, for an HPA target of AverageValue: 1."
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: write a duration from 1s to 8760h with the units h, m, s or ms, such as 90s or 1h30m
                  rule: self.matches('^([0-9]+([.][0-9]+)?(h|m|s|ms|us|ns))+$') && duration(self) >= duration('1s') && duration(self) <= duration('8760h')
              pin:
                description: Asleep serves 0 whatever waits. Awake serves a depth of at least 1.
                enum:
                - Asleep
                - Awake
                - null
                nullable: true
                type: string
              protectBusyPodsFor:
                default: 1h
                description: "Where the source shows who holds a job, a scale-down spares that pod until the job has run for this long. 0s\nturns that off."
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: write a duration from 0s to 8760h with the units h, m, s or ms, such as 90s or 1h30m
                  rule: self.matches('^([0-9]+([.][0-9]+)?(h|m|s|ms|us|ns))+$') && duration(self) >= duration('0s') && duration(self) <= duration('8760h')
              recovery:
                default: 5m
                description: After a blind period, scale-down waits for as long as that period lasted, and at most this long.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: write a duration from 0s to 8760h with the units h, m, s or ms, such as 90s or 1h30m
                  rule: self.matches('^([0-9]+([.][0-9]+)?(h|m|s|ms|us|ns))+$') && duration(self) >= duration('0s') && duration(self) <= duration('8760h')
              sleep:
                default: HPA
                description: "Who takes the workload to 0. HPA needs minReplicas: 0. With Direct, the HPA keeps a minimum of 1 or more, which\nevery cluster accepts, and queuewake takes the last step."
                enum:
                - HPA
                - Direct
                type: string
              sleepAfter:
                description: "With sleep: Direct, how long 0 must have been served first. Left out, it is the HPA's scale-down window."
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: write a duration from 0s to 8760h with the units h, m, s or ms, such as 90s or 1h30m
                  rule: self.matches('^([0-9]+([.][0-9]+)?(h|m|s|ms|us|ns))+$') && duration(self) >= duration('0s') && duration(self) <= duration('8760h')
              sleepDespite:
                description: Reasons of the condition KeptAwake that you accept, so that the workload sleeps all the same.
                items:
                  description: Why sleeping would strand or lose work.
                  enum:
                  - NeverSeen
                  - SchedulerInWorker
                  - QueueWouldBeDeleted
                  - Federated
                  - TrafficUnseen
                  type: string
                maxItems: 16
                type: array
              source:
                description: What to read. Give exactly one.
                properties:
                  arq:
                    description: arq queues, summed.
                    nullable: true
                    properties:
                      prefix:
                        default: arq
                        description: "What comes before :in-progress: in the keys of running jobs. It is not put before the queues' names."
                        maxLength: 1024
                        minLength: 1
                        type: string
                      queues:
                        description: Each queue_name in full. arq's default is arq:queue.
                        items:
                          maxLength: 1024
                          minLength: 1
                          type: string
                        maxItems: 256
                        minItems: 1
                        type: array
                    required:
                    - queues
                    type: object
                  bull:
                    description: Bull queues, summed.
                    nullable: true
                    properties:
                      prefix:
                        default: bull
                        description: The queues' prefix option, with its braces if it has any, and without the colon that follows it.
                        maxLength: 1024
                        type: string
                      queues:
                        description: The queues' names, as given to new Queue().
                        items:
                          maxLength: 1024
                          minLength: 1
                          type: string
                        maxItems: 256
                        minItems: 1
                        type: array
                    required:
                    - queues
                    type: object
                  bullmq:
                    description: BullMQ queues, summed.
                    nullable: true
                    properties:
                      prefix:
                        default: bull
                        description: The queues' prefix option, with its braces if it has any, and without the colon that follows it.
                        maxLength: 1024
                        type: string
                      queues:
                        description: The queues' names, as given to new Queue().
                        items:
                          maxLength: 1024
                          minLength: 1
                          type: string
                        maxItems: 256
                        minItems: 1
                        type: array
                    required:
                    - queues
                    type: object
                  celery:
                    description: Celery queues on the Redis transport, summed.
                    nullable: true
                    properties:
                      acksLate:
                        default: false
                        description: Whether the application sets task_acks_late. Without it a running task is seen through its worker's heartbeat.
                        type: boolean
                      prefix:
                        default: ""
                        description: The transport option global_keyprefix.
                        maxLength: 1024
                        type: string
                      prioritySteps:
                        default:
                        - 0
                        - 3
                        - 6
                        - 9
                        description: The transport option priority_steps. The steps from 0 to 9 are read in any case.
                        items:
                          format: uint8
                          maximum: 255.0
                          minimum: 0.0
                          type: integer
                        maxItems: 16
                        minItems: 1
                        type: array
                      queues:
                        description: The queues' names. Celery's default queue is celery.
                        items:
                          maxLength: 1024
                          minLength: 1
                          type: string
                        maxItems: 256
                        minItems: 1
                        type: array
                      separator:
                        description: "The transport option sep, which stands between a queue's name and a priority step. Left out, it is Celery's\ndefault: the bytes 0x06 0x16."
                        maxLength: 16
                        minLength: 1
                        nullable: true
                        type: string
                      timestampField:
                        description: "A JSON pointer into the message, such as /headers/enqueued_at, to the time at which it was sent. It makes the\nage exact."
                        maxLength: 256
                        nullable: true
                        pattern: ^(/([^~/]|~[01])*)+$
                        type: string
                      unackedKey:
                        default: unacked
                        description: The transport option unacked_key.
                        maxLength: 1024
                        minLength: 1
                        type: string
                    required:
                    - queues
                    type: object
                  dramatiq:
                    description: Dramatiq queues on the Redis broker, summed.
                    nullable: true
                    properties:
                      prefix:
                        default: dramatiq
                        description: The broker's namespace option.
                        maxLength: 1024
                        minLength: 1
                        type: string
                      queues:
                        description: The queues' names, such as default. Each includes its delay queue.
                        items:
                          maxLength: 1024
                          minLength: 1
                          type: string
                        maxItems: 256
                        minItems: 1
                        type: array
                    required:
                    - queues
                    type: object
                  laravel:
                    description: Laravel queues on the redis driver, summed.
                    nullable: true
                    properties:
                      cachePrefix:
                        description: "The application's CACHE_PREFIX. Set it, if the default cache store is in this Redis database, and a queue that\nqueue:pause has paused counts only what is in flight."
                        maxLength: 1024
                        nullable: true
                        type: string
                      connection:
                        default: redis
                        description: The connection's name in config/queue.php, which is part of the pause flag's name.
                        maxLength: 1024
                        minLength: 1
                        type: string
                      prefix:
                        default: ""
                        description: The application's REDIS_PREFIX, such as shop-database-.
                        maxLength: 1024
                        type: string
                      queues:
                        description: The queues' names.
                        items:
                          maxLength: 1024
                          minLength: 1
                          type: string
                        maxItems: 256
                        minItems: 1
                        type: array
                    required:
                    - queues
                    type: object
                  rabbitmq:
                    description: Classic or quorum queues in RabbitMQ, summed.
                    nullable: true
                    properties:
                      acksLate:
                        description: "The workers acknowledge a message when its job is done, as Celery does only with task_acks_late. It matters in a\nvhost that Celery uses, where a running job is otherwise taken to be unseen."
                        type: boolean
                      pattern:
                        description: "A regular expression. Every queue with a match anywhere in its name counts, so anchor it with ^ and $. It needs\nthe broker's managementUrl."
                        maxLength: 1024
                        minLength: 1
                        nullable: true
                        type: string
                      queues:
                        description: The queues, by name.
                        items:
                          maxLength: 255
                          minLength: 1
                          type: string
                        maxItems: 256
                        minItems: 1
                        type: array
                    type: object
                    x-kubernetes-validations:
                    - message: give exactly one of pattern, queues
                      rule: has(self.queues) != has(self.pattern)
                  redisList:
                    description: Redis lists, summed.
                    nullable: true
                    properties:
                      anyType:
                        description: A key that is a sorted set, set, hash or stream counts all its members, whatever their scores.
                        type: boolean
                      keys:
                        description: The lists that hold waiting items.
                        items:
                          maxLength: 1024
                          minLength: 1
                          type: string
                        maxItems: 256
                        minItems: 1
                        type: array
                      oldestEnd:
                        default: Right
                        description: "The end that holds the oldest item: Right for LPUSH with BRPOP, Left for RPUSH with BLPOP."
                        enum:
                        - Right
                        - Left
                        type: string
                      processingKeys:
                        description: The lists that hold items being worked on, as BLMOVE fills them.
                        items:
                          maxLength: 1024
                          minLength: 1
                          type: string
                        maxItems: 256
                        type: array
                      timestampField:
                        description: A JSON pointer, such as /enqueuedAt, to the time at which an item became ready. It makes the age exact.
                        maxLength: 256
                        nullable: true
                        pattern: ^(/([^~/]|~[01])*)+$
                        type: string
                    required:
                    - keys
                    type: object
                  redisSortedSet:
                    description: A Redis sorted set.
                    nullable: true
                    properties:
                      key:
                        description: The sorted set.
                        maxLength: 1024
                        minLength: 1
                        type: string
                      score:
                        default: UnixSeconds
                        description: What a member's score means.
                        enum:
                        - UnixSeconds
                        - UnixMillis
                        - None
                        type: string
                    required:
                    - key
                    type: object
                  redisStream:
                    description: One consumer group of a Redis stream.
                    nullable: true
                    properties:
                      delayedKey:
                        description: "A sorted set of delayed entries, scored by due time in milliseconds, that only a worker moves to the stream.\nLeft out, it is Symfony Messenger's: the stream's name and __queue."
                        maxLength: 1024
                        minLength: 1
                        nullable: true
                        type: string
                      group:
                        description: The consumer group that the workers read as.
                        maxLength: 1024
                        minLength: 1
                        type: string
                      key:
                        description: The stream.
                        maxLength: 1024
                        minLength: 1
                        type: string
                    required:
                    - group
                    - key
                    type: object
                  rq:
                    description: RQ queues, summed.
                    nullable: true
                    properties:
                      prefix:
                        default: rq
                        description: The application's RQ_KEY_PREFIX, with no colon at its end.
                        maxLength: 1024
                        minLength: 1
                        type: string
                      queues:
                        description: The queues' names, such as default.
                        items:
                          maxLength: 1024
                          minLength: 1
                          type: string
                        maxItems: 256
                        minItems: 1
                        type: array
                    required:
                    - queues
                    type: object
                  sidekiq:
                    description: Sidekiq queues, summed.
                    nullable: true
                    properties:
                      prefix:
                        default: ""
                        description: What all keys begin with. With redis-namespace, it is the namespace and a colon.
                        maxLength: 1024
                        type: string
                      queues:
                        description: The queues' names.
                        items:
                          maxLength: 1024
                          minLength: 1
                          type: string
                        maxItems: 256
                        minItems: 1
                        type: array
                    required:
                    - queues
                    type: object
                type: object
                x-kubernetes-validations:
                - message: give exactly one of arq, bull, bullmq, celery, dramatiq, laravel, rabbitmq, redisList, redisSortedSet, redisStream, rq, sidekiq
                  rule: "(has(self.arq) ? 1 : 0) + (has(self.bull) ? 1 : 0) + (has(self.bullmq) ? 1 : 0) + (has(self.celery) ? 1 : 0) + (has(self.dramatiq) ? 1 : 0) + (has(self.laravel) ? 1 : 0) + (has(self.rabbitmq) ? 1 : 0) + (has(self.redisList) ? 1 : 0) + (has(self.redisSortedSet) ? 1 : 0) + (has(self.redisStream) ? 1 : 0) + (has(self.rq) ? 1 : 0) + (has(self.sidekiq) ? 1 : 0) == 1"
              wake:
                default: Direct
                description: Who takes the workload up from 0.
                enum:
                - Direct
                - HPA
                - Always
                type: string
              whenMissing:
                default: Hold
                description: "For a RabbitMQ queue that does not exist, Hold withholds the metrics, Empty reads 0 and Wake reads 1.\nEmpty also lets the workload of a Redis queue that was never seen sleep."
                enum:
                - Hold
                - Empty
                - Wake
                type: string
              whenStale:
                default: Hold
                description: While the broker cannot be read, Hold keeps the replicas as they are; KeepOne also wakes a sleeping workload.
                enum:
                - Hold
                - KeepOne
                type: string
            required:
            - broker
            - source
            type: object
            x-kubernetes-validations:
            - fieldPath: .broker
              message: "write the name of a QueueBroker in this namespace: lower-case letters, digits, '-' and '.'"
              rule: self.broker.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
            - fieldPath: .wake
              message: "an HPA does not wake what sleep: Direct has put to sleep, so remove wake: HPA"
              rule: "!has(self.sleep) || self.sleep != 'Direct' || !has(self.wake) || self.wake != 'HPA'"
            - fieldPath: .hpa
              message: write the name of an HPA in this namespace
              rule: "!has(self.hpa) || self.hpa.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')"
          status:
            description: What queuewake last read and serves. What is unknown is absent. Numbers are refreshed slowly.
            nullable: true
            properties:
              ageKind:
                description: Exact, Estimated, or UpperBound where departures cannot be counted.
                nullable: true
                type: string
              arrivalRate:
                description: Items that came, a second, over the last minute. Absent where they cannot be counted, or both rates are 0.
                format: double
                nullable: true
                type: number
              busyPods:
                description: The pods that are in a long job, longest first. At most 20 are listed.
                items:
                  properties:
                    name:
                      description: The pod.
                      type: string
                    since:
                      description: Since when it has had its oldest job.
                      format: date-time
                      type: string
                  required:
                  - name
                  - since
                  type: object
                type: array
              conditions:
                description: "Ready, Held, NeverSeen, KeptAwake, PodsCrashing, BusyPodsProtected, DirectWake, WakeStuck and Stranded. With\nsleep: Direct also DirectSleep, and with maxWait, NotDraining."
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              depth:
                description: Ready, in flight and due.
                format: int64
                nullable: true
                type: integer
              desiredReplicas:
                description: "With maxWait: the desired_replicas that HPAs get."
                format: int64
                nullable: true
                type: integer
              due:
                description: Delayed items whose time is less than lookAhead away.
                format: int64
                nullable: true
                type: integer
              goingToSleep:
                description: "The workloads that sleep: Direct is about to take to zero. One that is found there is a sleeper."
                items:
                  type: string
                type: array
              hpas:
                description: The HPAs that read this signal.
                items:
                  type: string
                type: array
              inFlight:
                description: Items being worked on. Absent where the source cannot show them.
                format: int64
                nullable: true
                type: integer
              linger:
                description: The linger that applies.
                maxLength: 32
                nullable: true
                type: string
              lingerReason:
                description: "Why that one: Set in the spec, InFlightSeen or InFlightUnseen."
                nullable: true
                type: string
              lingerUntil:
                description: Though the queue is empty, 1 is served until this time.
                format: date-time
                nullable: true
                type: string
              lowerBound:
                description: A part of the queues was not read, so there may be more work, and replicas do not fall.
                nullable: true
                type: boolean
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              oldestAgeSeconds:
                description: How long the oldest waiting item had waited at readAt, in seconds.
                format: double
                nullable: true
                type: number
              oldestSince:
                description: Since when it has waited. Absent while nothing has waited for a second.
                format: date-time
                nullable: true
                type: string
              prefetchLimit:
                description: The highest prefetch count of a RabbitMQ consumer, while items are in flight. 0 is no limit.
                format: int64
                nullable: true
                type: integer
              prefetched:
                description: Items in flight that are known to wait in a worker's prefetch.
                format: int64
                nullable: true
                type: integer
              processingRate:
                description: The same for items that were finished, or left in any other way.
                format: double
                nullable: true
                type: number
              queues:
                description: Each queue's own part. Of more than 256 queues, only the 20 deepest are listed.
                items:
                  properties:
                    due:
                      description: Delayed items that are due.
                      format: int64
                      type: integer
                    inFlight:
                      description: Items being worked on.
                      format: int64
                      nullable: true
                      type: integer
                    name:
                      description: The queue or key.
                      type: string
                    paused:
                      description: Workers may take nothing from it.
                      nullable: true
                      type: boolean
                    ready:
                      description: Items that a worker could take, were the queue not paused.
                      format: int64
                      type: integer
                  required:
                  - due
                  - name
                  - ready
                  type: object
                type: array
              queuesOmitted:
                description: How many queues count in the totals, but are not listed.
                format: int64
                nullable: true
                type: integer
              readAt:
                description: When these numbers were read.
                format: date-time
                nullable: true
                type: string
              ready:
                description: Items that a worker could take now.
                format: int64
                nullable: true
                type: integer
              readyPods:
                description: The Ready pods of the workloads that read this signal.
                format: int64
                nullable: true
                type: integer
              reason:
                description: Why the metrics are held, or why the served depth differs from the depth.
                nullable: true
                type: string
              recoveringUntil:
                description: Scale-down waits until this time.
                format: date-time
                nullable: true
                type: string
              servedDepth:
                description: The depth that HPAs get.
                format: int64
                nullable: true
                type: integer
              sizing:
                description: "With maxWait: how that is worked out, and what has been learned of the workers."
                nullable: true
                properties:
                  arrivalRate:
                    default: 0.0
                    description: Items that keep coming, a second. A batch that came at once is left out.
                    format: double
                    type: number
                  concurrency:
                    description: The items that one pod has been seen to hold at once.
                    format: double
                    nullable: true
                    type: number
                  jobSeconds:
                    description: How long a job takes.
                    format: double
                    nullable: true
                    type: number
                  podRate:
                    description: Items that one pod finishes, a second, while it has work.
                    format: double
                    nullable: true
                    type: number
                  slowAtReplicas:
                    description: The replicas at which the pods became slow, while it is being tried whether more of them help.
                    format: int64
                    nullable: true
                    type: integer
                  summary:
                    description: The sum in one line.
                    nullable: true
                    type: string
                type: object
              sleepers:
                description: The workloads at zero that an HPA or queuewake put to sleep, and no person stopped, such as deployment/orders.
                items:
                  type: string
                type: array
              state:
                description: Fresh is served. Stale is withheld. Recovering is served unless it could lower replicas.
                enum:
                - Fresh
                - Stale
                - Recovering
                - null
                nullable: true
                type: string
              wakes:
                description: The last few wakes, oldest first.
                items:
                  description: One step of a workload from 0 replicas to more. What was not observed is absent.
                  properties:
                    coldStartSeconds:
                      description: From replicas raised to the first Ready pod.
                      format: double
                      nullable: true
                      type: number
                    hpa:
                      description: The workload's HPA. Absent for a Job.
                      type: string
                    imagePullSeconds:
                      description: How long the pod's images took to pull, by its Events.
                      format: double
                      nullable: true
                      type: number
                    job:
                      description: The Job, where a JobWaker resumed one.
                      nullable: true
                      type: string
                    outcome:
                      description: Abandoned went back to zero first. Unobserved ended while queuewake could not see its pods.
                      enum:
                      - InProgress
                      - Completed
                      - Abandoned
                      - TimedOut
                      - Unobserved
                      type: string
                    raisedAt:
                      description: When the replicas were raised.
                      format: date-time
                      type: string
                    sleptSeconds:
                      description: How long it had been at zero.
                      format: double
                      nullable: true
                      type: number
                    stuck:
                      description: What it is stuck on, or was when it was given up.
                      nullable: true
                      properties:
                        message:
                          description: The cause in words.
                          type: string
                        reason:
                          description: A stable name for the cause.
                          type: string
                      required:
                      - message
                      - reason
                      type: object
                    summary:
                      description: The same in words.
                      type: string
                    timeToFirstWorkSeconds:
                      description: From work to the first item taken off the queue.
                      format: double
                      nullable: true
                      type: number
                    timeline:
                      default: {}
                      description: Each step, in seconds after raisedAt.
                      properties:
                        firstWork:
                          description: A read found that an item had been taken.
                          format: double
                          nullable: true
                          type: number
                        gatesRemoved:
                          description: Its last scheduling gate was removed.
                          format: double
                          nullable: true
                          type: number
                        initialized:
                          description: Its init containers were done.
                          format: double
                          nullable: true
                          type: number
                        podCreated:
                          description: The pod was created.
                          format: double
                          nullable: true
                          type: number
                        ready:
                          description: It was Ready.
                          format: double
                          nullable: true
                          type: number
                        scheduled:
                          description: It was bound to a node.
                          format: double
                          nullable: true
                          type: number
                        started:
                          description: All its containers had started.
                          format: double
                          nullable: true
                          type: number
                        workEnqueued:
                          description: The oldest item became ready, where the broker stores that time.
                          format: double
                          nullable: true
                          type: number
                        workSeen:
                          description: A read first found work.
                          format: double
                          nullable: true
                          type: number
                      type: object
                    trigger:
                      description: "Who raised the replicas: queuewake (Direct), the HPA, or someone else."
                      enum:
                      - Direct
                      - HPA
                      - Other
                      type: string
                    wakeLatencySeconds:
                      description: From work to replicas raised. Absent if there was no work.
                      format: double
                      nullable: true
                      type: number
                  required:
                  - outcome
                  - raisedAt
                  - summary
                  - trigger
                  type: object
                type: array
              warnings:
                description: Risks in how this signal is read, each with its fix.
                items:
                  properties:
                    message:
                      description: The risk and the fix.
                      type: string
                    reason:
                      description: A stable name for the risk.
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                type: array
            type: object
        required:
        - spec
        title: QueueSignal
        type: object
        x-kubernetes-validations:
        - message: "shorten metadata.name to at most 63 characters: HPAs select it as the label value in signal=<name>"
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: queuewake/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
  name: canarypolicies.queuewake.dev
spec:
  group: queuewake.dev
  names:
    categories:
    - queuewake
    kind: CanaryPolicy
    plural: canarypolicies
    singular: canarypolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.hpa
      name: HPA
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.measures.wakes
      name: Wakes
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Judges whether scale-to-zero is safe, and pays, for the workload of one HPA.
        properties:
          spec:
            description: Judges whether scale-to-zero is safe, and pays, for the workload of one HPA.
            properties:
              baseline:
                default:
                  maxAgeIncrease: 30s
                  required: false
                  window: 168h
                description: What the run's waits are compared with.
                properties:
                  maxAgeIncrease:
                    default: 30s
                    description: How much the p95 of each busy period's peak age may exceed the baseline's.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration from 0s to 8760h with the units h, m, s or ms, such as 90s or 1h30m
                      rule: self.matches('^([0-9]+([.][0-9]+)?(h|m|s|ms|us|ns))+$') && duration(self) >= duration('0s') && duration(self) <= duration('8760h')
                  oldestAgeP95:
                    description: The baseline's p95, stated. It wins over what was recorded.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration from 0s to 8760h with the units h, m, s or ms, such as 90s or 1h30m
                      rule: self.matches('^([0-9]+([.][0-9]+)?(h|m|s|ms|us|ns))+$') && duration(self) >= duration('0s') && duration(self) <= duration('8760h')
                  replicaHoursPerDay:
                    description: The baseline's replica-hours a day, stated. It wins over what was recorded.
                    format: double
                    maximum: 1000000000.0
                    minimum: 0.0
                    nullable: true
                    type: number
                  required:
                    default: false
                    description: Without a baseline the run is Inconclusive, where otherwise the comparison is skipped.
                    type: boolean
                  window:
                    default: 168h
                    description: How much of the time before the run is remembered.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration from 10s to 8760h with the units h, m, s or ms, such as 90s or 1h30m
                      rule: self.matches('^([0-9]+([.][0-9]+)?(h|m|s|ms|us|ns))+$') && duration(self) >= duration('10s') && duration(self) <= duration('8760h')
                type: object
              cost:
                description: Prices, in any one currency.
                nullable: true
                properties:
                  podHour:
                    description: One pod for one hour.
                    format: double
                    maximum: 1000000000.0
                    minimum: 0.0
                    type: number
                  waitMinute:
                    default: 0.0
                    description: One minute for which work waits on a wake.
                    format: double
                    maximum: 1000000000.0
                    minimum: 0.0
                    type: number
                required:
                - podHour
                type: object
              dependency:
                description: Limits on a service that the workers call.
                nullable: true
                properties:
                  bearerTokenFrom:
                    description: A bearer token, from a Secret.
                    nullable: true
                    properties:
                      secretKeyRef:
                        description: A key of a Secret in this namespace.
                        properties:
                          key:
                            description: The key in its data.
                            maxLength: 253
                            type: string
                          name:
                            description: The Secret.
                            maxLength: 253
                            type: string
                        required:
                        - key
                        - name
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .name
                          message: "write the name of a Secret in this namespace: lower-case letters, digits, '-' and '.'"
                          rule: self.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                        - fieldPath: .key
                          message: "write a key of the Secret: letters, digits, '-', '_' and '.'"
                          rule: self.key.matches('^[-._a-zA-Z0-9]+$')
                    required:
                    - secretKeyRef
                    type: object
                  errorRate:
                    description: The dependency's error rate. It is exported as queuewake_dependency_error_rate.
                    nullable: true
                    properties:
                      max:
                        description: The run fails as soon as the result is above this.
                        format: double
                        type: number
                      query:
                        description: PromQL. Of several series, the highest counts.
                        maxLength: 4096
                        minLength: 1
                        type: string
                    required:
                    - max
                    - query
                    type: object
                  prometheusUrl:
                    description: Prometheus, as in `http://prometheus.monitoring:9090`, with any path prefix.
                    maxLength: 8192
                    type: string
                  saturation:
                    description: How full the dependency is.
                    nullable: true
                    properties:
                      max:
                        description: The run fails as soon as the result is above this.
                        format: double
                        type: number
                      query:
                        description: PromQL. Of several series, the highest counts.
                        maxLength: 4096
                        minLength: 1
                        type: string
                    required:
                    - max
                    - query
                    type: object
                required:
                - prometheusUrl
                type: object
                x-kubernetes-validations:
                - fieldPath: .prometheusUrl
                  message: start the URL with http:// or https://
                  rule: "!has(self.prometheusUrl) || self.prometheusUrl.matches('^(?i)(http|https)://')"
                - fieldPath: .prometheusUrl
                  message: leave the login out, and use bearerTokenFrom
                  rule: "!self.prometheusUrl.matches('^[^/]*//[^/]*@')"
                - message: give errorRate, saturation or both
                  rule: has(self.errorRate) || has(self.saturation)
              duration:
                default: 24h
                description: How long the run lasts.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: write a duration from 10s to 8760h with the units h, m, s or ms, such as 90s or 1h30m
                  rule: self.matches('^([0-9]+([.][0-9]+)?(h|m|s|ms|us|ns))+$') && duration(self) >= duration('10s') && duration(self) <= duration('8760h')
              hpa:
                description: "The HPA, in this namespace. The run starts when its minReplicas is 0, or its signals have sleep: Direct."
                maxLength: 253
                minLength: 1
                type: string
              maxBlindPercent:
                default: 5.0
                description: The share of the run that may lack fresh readings.
                format: double
                maximum: 100.0
                minimum: 0.0
                type: number
              maxColdStartPercent:
                default: 25.0
                description: The limit on the p95 of cold starts, as a share of the SLO.
                format: double
                maximum: 100.0
                minimum: 0.0
                type: number
              minWakes:
                default: 5
                description: The fewest wakes, caused by work, on which a run can pass.
                format: uint32
                maximum: 1000000.0
                minimum: 1.0
                type: integer
              onFailure:
                default: Report
                description: KeepAwake serves this HPA a depth of at least 1 after a failure, until the policy is changed or deleted.
                enum:
                - Report
                - KeepAwake
                type: string
              slo:
                description: The longest that a message may wait.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: write a duration from 1s to 8760h with the units h, m, s or ms, such as 90s or 1h30m
                  rule: self.matches('^([0-9]+([.][0-9]+)?(h|m|s|ms|us|ns))+$') && duration(self) >= duration('1s') && duration(self) <= duration('8760h')
            required:
            - hpa
            - slo
            type: object
            x-kubernetes-validations:
            - fieldPath: .hpa
              message: "write the name of a HorizontalPodAutoscaler in this namespace: lower-case letters, digits, '-' and '.'"
              rule: self.hpa.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
          status:
            description: The verdict and its evidence. What is unknown is absent.
            nullable: true
            properties:
              baseline:
                description: The workload before the run, and what sleeping would have saved then.
                nullable: true
                properties:
                  busyPeriods:
                    description: How many busy periods it holds.
                    format: int64
                    type: integer
                  idleHoursPerDay:
                    description: How long it would have slept, given linger and the HPA's scale-down window.
                    format: double
                    nullable: true
                    type: number
                  observedSeconds:
                    description: How much time the record covers.
                    format: double
                    type: number
                  oldestAgeP95Seconds:
                    description: "The p95 of their peak ages: its lower bound, or as stated."
                    format: double
                    nullable: true
                    type: number
                  replicaHoursPerDay:
                    description: As recorded, or as stated.
                    format: double
                    nullable: true
                    type: number
                  savingPerDay:
                    description: That idle time times podHour, before the cost of cold starts.
                    format: double
                    nullable: true
                    type: number
                  wakesPerDay:
                    description: How often it would have been woken.
                    format: double
                    nullable: true
                    type: number
                required:
                - busyPeriods
                - observedSeconds
                type: object
              checks:
                description: Each check, as it stands so far.
                items:
                  properties:
                    baseline:
                      description: The same figure before the run.
                      nullable: true
                      type: string
                    limit:
                      description: What is allowed.
                      nullable: true
                      type: string
                    message:
                      description: Why, where the result is not Pass.
                      nullable: true
                      type: string
                    name:
                      description: A stable name.
                      type: string
                    observed:
                      description: What was found. A range is an estimate's bounds.
                      nullable: true
                      type: string
                    result:
                      description: Unknown makes a run Inconclusive. Skipped had nothing to go on.
                      enum:
                      - Pass
                      - Fail
                      - Unknown
                      - Skipped
                      type: string
                    samples:
                      description: How many samples the figure rests on.
                      format: int64
                      nullable: true
                      type: integer
                  required:
                  - name
                  - result
                  type: object
                type: array
              conditions:
                description: Finished is True once there is a verdict. Passed is True, False, or Unknown before that.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              endsAt:
                description: When the run will end, or ended.
                format: date-time
                nullable: true
                type: string
              evidence:
                description: What the verdict is computed from. Its form depends on its version.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              measures:
                description: Figures of the run that no check limits.
                nullable: true
                properties:
                  blindSeconds:
                    description: Time with no fresh reading.
                    format: double
                    type: number
                  drainedPerSecond:
                    description: Items finished a second while workers were up and had work. Absent where they cannot be counted.
                    format: double
                    nullable: true
                    type: number
                  elapsedSeconds:
                    description: How long the run has lasted.
                    format: double
                    type: number
                  idleSeconds:
                    description: Time at zero replicas.
                    format: double
                    type: number
                  replicaHours:
                    description: Replicas times hours, over the time that was observed.
                    format: double
                    type: number
                  replicaHoursPerDay:
                    description: The same as a daily rate, to compare with the baseline.
                    format: double
                    nullable: true
                    type: number
                  saving:
                    description: Idle time times podHour, less the wait on wakes times waitMinute.
                    format: double
                    nullable: true
                    type: number
                  shortSleeps:
                    description: Those whose sleep was shorter than the cold start that ended it.
                    format: int64
                    type: integer
                  sloLeftSeconds:
                    description: The SLO less the p95 of cold starts.
                    format: double
                    nullable: true
                    type: number
                  wakes:
                    description: Wakes that work caused.
                    format: int64
                    type: integer
                required:
                - blindSeconds
                - elapsedSeconds
                - idleSeconds
                - replicaHours
                - shortSleeps
                - wakes
                type: object
              message:
                description: The phase, and why.
                nullable: true
                type: string
              nextStep:
                description: What to do now.
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              phase:
                description: Baseline while the workload may not sleep, then Running, and then a verdict.
                enum:
                - Baseline
                - Running
                - Passed
                - Failed
                - Inconclusive
                - null
                nullable: true
                type: string
              startedAt:
                description: When the run began.
                format: date-time
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: CanaryPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: queuewake/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
  name: jobwakers.queuewake.dev
spec:
  group: queuewake.dev
  names:
    categories:
    - queuewake
    kind: JobWaker
    plural: jobwakers
    singular: jobwaker
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.signal
      name: Signal
      type: string
    - jsonPath: .status.wanted
      name: Wanted
      type: integer
    - jsonPath: .status.active
      name: Active
      type: integer
    - jsonPath: .status.waiting
      name: Waiting
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Resumes suspended Jobs while a queue has a backlog, sized to the backlog and the quota.
        properties:
          spec:
            description: Resumes suspended Jobs while a queue has a backlog, sized to the backlog and the quota.
            properties:
              depthPerJob:
                default: 1
                description: One Job runs for each this many items of depth, rounded up.
                format: uint32
                maximum: 1000000000.0
                minimum: 1.0
                type: integer
              maxActive:
                default: 1
                description: The most Jobs that run at once. 0 resumes none.
                format: uint32
                maximum: 256.0
                minimum: 0.0
                type: integer
              signal:
                description: The QueueSignal, in this namespace.
                maxLength: 253
                minLength: 1
                type: string
              stepDownAfter:
                default: 2m
                description: A resumed Job with no pod scheduled after this long goes down one tier.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: write a duration from 1s to 24h with the units h, m, s or ms, such as 90s or 1h30m
                  rule: self.matches('^([0-9]+([.][0-9]+)?(h|m|s|ms|us|ns))+$') && duration(self) >= duration('1s') && duration(self) <= duration('24h')
              tiers:
                description: Sizes, by depth. Without any, a Job is resumed as it is.
                items:
                  properties:
                    containers:
                      description: Containers and init containers, by name. What a tier does not name stays as the Job has it.
                      items:
                        properties:
                          name:
                            description: A container or an init container of the Job.
                            maxLength: 63
                            minLength: 1
                            type: string
                          resources:
                            description: Its requests and limits.
                            properties:
                              limits:
                                additionalProperties:
                                  maxLength: 40
                                  minimum: 0.0
                                  pattern: ^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                                  x-kubernetes-int-or-string: true
                                description: As in a container.
                                maxProperties: 16
                                type: object
                              requests:
                                additionalProperties:
                                  maxLength: 40
                                  minimum: 0.0
                                  pattern: ^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                                  x-kubernetes-int-or-string: true
                                description: As in a container.
                                maxProperties: 16
                                type: object
                            type: object
                        required:
                        - name
                        - resources
                        type: object
                        x-kubernetes-validations:
                        - message: "a limit is under its request: raise it"
                          messageExpression: "'the limit of %s for container %s is under its request: raise it'.format([self.resources.requests.filter(r, r in self.resources.limits && [self.resources.limits[r]].map(value, quantity(string(value)))[0].isLessThan([self.resources.requests[r]].map(value, quantity(string(value)))[0]))[0], self.name])"
                          rule: "!has(self.resources.requests) || !has(self.resources.limits) || !self.resources.requests.exists(r, r in self.resources.limits && [self.resources.limits[r]].map(value, quantity(string(value)))[0].isLessThan([self.resources.requests[r]].map(value, quantity(string(value)))[0]))"
                        - message: a GPU or other device is not a whole number
                          messageExpression: "'%s for container %s is fractional: write a whole number'.format([self.resources.requests.filter(r, r.contains('/') && !r.contains('kubernetes.io/') && [self.resources.requests[r]].map(value, quantity(string(value)))[0].asApproximateFloat() != double(int([self.resources.requests[r]].map(value, quantity(string(value)))[0].asApproximateFloat())))[0], self.name])"
                          rule: "!has(self.resources.requests) || !self.resources.requests.exists(r, r.contains('/') && !r.contains('kubernetes.io/') && [self.resources.requests[r]].map(value, quantity(string(value)))[0].asApproximateFloat() != double(int([self.resources.requests[r]].map(value, quantity(string(value)))[0].asApproximateFloat())))"
                        - message: a GPU or other device is not a whole number
                          messageExpression: "'%s for container %s is fractional: write a whole number'.format([self.resources.limits.filter(r, r.contains('/') && !r.contains('kubernetes.io/') && [self.resources.limits[r]].map(value, quantity(string(value)))[0].asApproximateFloat() != double(int([self.resources.limits[r]].map(value, quantity(string(value)))[0].asApproximateFloat())))[0], self.name])"
                          rule: "!has(self.resources.limits) || !self.resources.limits.exists(r, r.contains('/') && !r.contains('kubernetes.io/') && [self.resources.limits[r]].map(value, quantity(string(value)))[0].asApproximateFloat() != double(int([self.resources.limits[r]].map(value, quantity(string(value)))[0].asApproximateFloat())))"
                      maxItems: 8
                      minItems: 1
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    minDepth:
                      description: The depth from which it is called for. The lowest tier also serves any smaller depth.
                      format: uint32
                      maximum: 1000000000.0
                      minimum: 0.0
                      type: integer
                  required:
                  - containers
                  - minDepth
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - minDepth
                x-kubernetes-list-type: map
              whenResizeUnsupported:
                default: Resume
                description: What becomes of a Job whose server will not change its resources, as before Kubernetes 1.36.
                enum:
                - Resume
                - Wait
                type: string
            required:
            - signal
            type: object
            x-kubernetes-validations:
            - fieldPath: .signal
              message: "write the name of a QueueSignal in this namespace: lower-case letters, digits, '-' and '.'"
              rule: self.signal.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
          status:
            description: Its Jobs, and why any that is called for does not run. A count that is unknown is absent.
            nullable: true
            properties:
              active:
                description: Its Jobs that run, whoever resumed them.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              conditions:
                description: Ready, Blocked, Starved and WakeStuck.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              foreign:
                description: Jobs with its label that are left alone, because another controller manages them.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              jobs:
                description: The unfinished Jobs that it has resumed or is about to.
                items:
                  description: One Job in the ledger. The entry is written before the Job is.
                  properties:
                    depth:
                      description: The depth at that time.
                      format: int64
                      type: integer
                    mayStepDown:
                      description: The server can resize it, a smaller tier exists, and none of its pods is known to have been scheduled.
                      type: boolean
                    name:
                      description: The Job.
                      type: string
                    original:
                      description: Its own resources, over which each tier is laid.
                      items:
                        properties:
                          name:
                            description: A container or an init container of the Job.
                            maxLength: 63
                            minLength: 1
                            type: string
                          resources:
                            description: Its requests and limits.
                            properties:
                              limits:
                                additionalProperties:
                                  maxLength: 40
                                  minimum: 0.0
                                  pattern: ^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                                  x-kubernetes-int-or-string: true
                                description: As in a container.
                                maxProperties: 16
                                type: object
                              requests:
                                additionalProperties:
                                  maxLength: 40
                                  minimum: 0.0
                                  pattern: ^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                                  x-kubernetes-int-or-string: true
                                description: As in a container.
                                maxProperties: 16
                                type: object
                            type: object
                        required:
                        - name
                        - resources
                        type: object
                      type: array
                    resizing:
                      description: A resize that may or may not have been made, and has had no Event yet.
                      nullable: true
                      properties:
                        changes:
                          description: Each value, old and new.
                          type: string
                        to:
                          description: The containers as they are to be.
                          items:
                            properties:
                              name:
                                description: A container or an init container of the Job.
                                maxLength: 63
                                minLength: 1
                                type: string
                              resources:
                                description: Its requests and limits.
                                properties:
                                  limits:
                                    additionalProperties:
                                      maxLength: 40
                                      minimum: 0.0
                                      pattern: ^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                                      x-kubernetes-int-or-string: true
                                    description: As in a container.
                                    maxProperties: 16
                                    type: object
                                  requests:
                                    additionalProperties:
                                      maxLength: 40
                                      minimum: 0.0
                                      pattern: ^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                                      x-kubernetes-int-or-string: true
                                    description: As in a container.
                                    maxProperties: 16
                                    type: object
                                type: object
                            required:
                            - name
                            - resources
                            type: object
                          type: array
                      required:
                      - changes
                      - to
                      type: object
                    since:
                      description: When the step began.
                      format: date-time
                      type: string
                    step:
                      description: Resuming and Suspending are writes that may or may not have been made.
                      enum:
                      - Resuming
                      - Resumed
                      - Suspending
                      - Suspended
                      type: string
                    tier:
                      description: The minDepth of its tier. Absent if it runs as it was.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    tooLarge:
                      description: The minDepth of the last tier that the scheduler had no room for. Only smaller ones are tried.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    uid:
                      description: Its uid.
                      type: string
                  required:
                  - depth
                  - name
                  - since
                  - step
                  - uid
                  type: object
                type: array
              message:
                description: What needs attention, if anything.
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the spec that this is about.
                format: int64
                nullable: true
                type: integer
              unservedDepth:
                description: The depth beyond what the active Jobs cover, while another Job is wanted and none is left to resume.
                format: int64
                nullable: true
                type: integer
              waiting:
                description: Its suspended Jobs.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              wakes:
                description: The timelines of the last few resumed Jobs, and of any that is still starting, oldest first.
                items:
                  description: One step of a workload from 0 replicas to more. What was not observed is absent.
                  properties:
                    coldStartSeconds:
                      description: From replicas raised to the first Ready pod.
                      format: double
                      nullable: true
                      type: number
                    hpa:
                      description: The workload's HPA. Absent for a Job.
                      type: string
                    imagePullSeconds:
                      description: How long the pod's images took to pull, by its Events.
                      format: double
                      nullable: true
                      type: number
                    job:
                      description: The Job, where a JobWaker resumed one.
                      nullable: true
                      type: string
                    outcome:
                      description: Abandoned went back to zero first. Unobserved ended while queuewake could not see its pods.
                      enum:
                      - InProgress
                      - Completed
                      - Abandoned
                      - TimedOut
                      - Unobserved
                      type: string
                    raisedAt:
                      description: When the replicas were raised.
                      format: date-time
                      type: string
                    sleptSeconds:
                      description: How long it had been at zero.
                      format: double
                      nullable: true
                      type: number
                    stuck:
                      description: What it is stuck on, or was when it was given up.
                      nullable: true
                      properties:
                        message:
                          description: The cause in words.
                          type: string
                        reason:
                          description: A stable name for the cause.
                          type: string
                      required:
                      - message
                      - reason
                      type: object
                    summary:
                      description: The same in words.
                      type: string
                    timeToFirstWorkSeconds:
                      description: From work to the first item taken off the queue.
                      format: double
                      nullable: true
                      type: number
                    timeline:
                      default: {}
                      description: Each step, in seconds after raisedAt.
                      properties:
                        firstWork:
                          description: A read found that an item had been taken.
                          format: double
                          nullable: true
                          type: number
                        gatesRemoved:
                          description: Its last scheduling gate was removed.
                          format: double
                          nullable: true
                          type: number
                        initialized:
                          description: Its init containers were done.
                          format: double
                          nullable: true
                          type: number
                        podCreated:
                          description: The pod was created.
                          format: double
                          nullable: true
                          type: number
                        ready:
                          description: It was Ready.
                          format: double
                          nullable: true
                          type: number
                        scheduled:
                          description: It was bound to a node.
                          format: double
                          nullable: true
                          type: number
                        started:
                          description: All its containers had started.
                          format: double
                          nullable: true
                          type: number
                        workEnqueued:
                          description: The oldest item became ready, where the broker stores that time.
                          format: double
                          nullable: true
                          type: number
                        workSeen:
                          description: A read first found work.
                          format: double
                          nullable: true
                          type: number
                      type: object
                    trigger:
                      description: "Who raised the replicas: queuewake (Direct), the HPA, or someone else."
                      enum:
                      - Direct
                      - HPA
                      - Other
                      type: string
                    wakeLatencySeconds:
                      description: From work to replicas raised. Absent if there was no work.
                      format: double
                      nullable: true
                      type: number
                  required:
                  - outcome
                  - raisedAt
                  - summary
                  - trigger
                  type: object
                type: array
              wanted:
                description: The Jobs that the depth calls for, at most maxActive.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: JobWaker
        type: object
        x-kubernetes-validations:
        - message: "use a name of at most 63 characters: Jobs carry it in a label"
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: queuewake/templates/rbac-users.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "queuewake-metrics-reader"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
rules:
  - {apiGroups: [external.metrics.k8s.io, custom.metrics.k8s.io], resources: ["*"], verbs: [get, list]}
---
# Source: queuewake/templates/rbac-users.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "queuewake-view"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [queuewake.dev], resources: [queuebrokers, queuesignals, canarypolicies, jobwakers], verbs: [get, list, watch]}
---
# Source: queuewake/templates/rbac-users.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "queuewake-edit"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [queuewake.dev]
    resources: [queuebrokers, queuesignals, canarypolicies, jobwakers]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# Source: queuewake/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "queuewake"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
rules:
  - {apiGroups: [queuewake.dev], resources: [queuebrokers, queuesignals, canarypolicies], verbs: [list, watch]}
  - {apiGroups: [queuewake.dev], resources: [jobwakers], verbs: [get, list, watch]}
  - apiGroups: [queuewake.dev]
    resources: [queuebrokers/status, queuesignals/status, canarypolicies/status, jobwakers/status]
    verbs: [patch]
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
  # The direct wake and sleep, for any kind that an HPA can scale.
  - {apiGroups: ["*"], resources: ["*/scale"], verbs: [get, patch]}
  # The timeline of a wake, and why one is stuck.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [deployments, replicasets], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create, list]}
  # The deletion cost of a busy pod. An admission policy confines the patch to that annotation.
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  # Who calls the metrics APIs, and whether they may.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
# Source: queuewake/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "queuewake-secrets"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
---
# Source: queuewake/templates/rbac.yaml
# It owns the APIServices, so they go when it does, together with the permission to make them again.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "queuewake-registration"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames:
      - v1beta1.external.metrics.k8s.io
      - v1beta1.custom.metrics.k8s.io
      - v1beta2.custom.metrics.k8s.io
    # Some clusters, such as OpenShift, also ask for delete of whoever changes an owner reference.
    verbs: [get, list, watch, create, patch, delete]
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [queuewake-registration], verbs: [get]}
---
# Source: queuewake/templates/rbac-users.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "queuewake-metrics-reader"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: queuewake-metrics-reader}
subjects:
  - {kind: ServiceAccount, namespace: kube-system, name: horizontal-pod-autoscaler}
---
# Source: queuewake/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "queuewake"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: queuewake}
subjects:
  - {kind: ServiceAccount, namespace: "queuewake", name: "queuewake"}
---
# Source: queuewake/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "queuewake-secrets"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: queuewake-secrets}
subjects:
  - {kind: ServiceAccount, namespace: "queuewake", name: "queuewake"}
---
# Source: queuewake/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "queuewake-registration"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: queuewake-registration}
subjects:
  - {kind: ServiceAccount, namespace: "queuewake", name: "queuewake"}
---
# Source: queuewake/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "queuewake"
  namespace: "queuewake"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
# RBAC cannot limit a plain create to a name.
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [queuewake], verbs: [get, update]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [queuewake-other-adapters], verbs: [get, create, patch]}
  - {apiGroups: [""], resources: [namespaces], resourceNames: ["queuewake"], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [queuewake-ca], verbs: [get, update]}
---
# Source: queuewake/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "queuewake-authentication-reader"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - {kind: ServiceAccount, namespace: "queuewake", name: "queuewake"}
---
# Source: queuewake/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "queuewake"
  namespace: "queuewake"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: queuewake}
subjects:
  - {kind: ServiceAccount, namespace: "queuewake", name: "queuewake"}
---
# Source: queuewake/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: "queuewake"
  namespace: "queuewake"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    app.kubernetes.io/name: queuewake
  ports:
    - {name: https, port: 443, targetPort: https, protocol: TCP}
    - {name: metrics, port: 8080, targetPort: metrics, protocol: TCP}
---
# Source: queuewake/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "queuewake"
  namespace: "queuewake"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    type: RollingUpdate
  selector:
    matchLabels:
      app.kubernetes.io/name: queuewake
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: queuewake
        app.kubernetes.io/name: queuewake
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: "queuewake"
      automountServiceAccountToken: true
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      priorityClassName: "queuewake"
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/name: queuewake
          matchLabelKeys:
          - pod-template-hash
          maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
        - labelSelector:
            matchLabels:
              app.kubernetes.io/name: queuewake
          matchLabelKeys:
          - pod-template-hash
          maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
      containers:
        - name: queuewake
          image: "localhost/queuewake:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [/queuewake]
          args:
            - serve
            - --namespace=queuewake
            - "--bind-address=$(POD_IPS)"
            - --secure-port=6443
            - "--metrics-address=[$(POD_IPS)]:8080"
            - --service-name=queuewake
            - --service-port=443
            - --lease-name=queuewake
            - --shutdown-delay=5s
            - --log-format=text
            - --register-apis=external,custom
            - --api-owner=queuewake-registration
            - --ca-secret=queuewake-ca
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_IPS, valueFrom: {fieldRef: {fieldPath: status.podIPs}}}
          ports:
            - {name: https, containerPort: 6443, protocol: TCP}
            - {name: metrics, containerPort: 8080, protocol: TCP}
          terminationMessagePolicy: FallbackToLogsOnError
          startupProbe:
            failureThreshold: 90
            httpGet:
              path: /livez
              port: metrics
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /livez
              port: metrics
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 150m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
---
# Source: queuewake/templates/admission-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "queuewake-scale"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
spec:
  failurePolicy: Fail
  matchConstraints:
    # The server's defaults, stated so that a GitOps tool sees no drift.
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*/scale"], operations: [UPDATE], scope: "*"}
  matchConditions:
    - name: is-queuewake
      expression: |-
        request.userInfo.username in [
          'system:serviceaccount:queuewake:queuewake', 'system:serviceaccount:queuewake:queuewake-wake']
  validations:
    # A Scale leaves out a count of 0.
    - expression: "[object, oldObject].exists(scale, scale.?spec.?replicas.orValue(0) == 0)"
      message: queuewake may scale a workload only from zero or to zero
      reason: Forbidden
---
# Source: queuewake/templates/admission-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "queuewake-pods"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
spec:
  failurePolicy: Fail
  matchConstraints:
    # The server's defaults, stated so that a GitOps tool sees no drift.
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: ["pods"], operations: [UPDATE], scope: "*"}
  matchConditions:
    - name: is-queuewake
      expression: |-
        request.userInfo.username in [
          'system:serviceaccount:queuewake:queuewake', 'system:serviceaccount:queuewake:queuewake-wake']
  variables:
    - {name: pod, expression: dyn(object)}
    - {name: oldPod, expression: dyn(oldObject)}
    - {name: notes, expression: "object.metadata.?annotations.orValue({})"}
    - {name: oldNotes, expression: "oldObject.metadata.?annotations.orValue({})"}
  validations:
    - expression: |-
        variables.pod.spec == variables.oldPod.spec &&
        [variables.pod.metadata, variables.oldPod.metadata].all(side, side.all(field, field in ["annotations","generation","managedFields","resourceVersion"] ||
          (field in variables.pod.metadata && field in variables.oldPod.metadata && variables.pod.metadata[field] == variables.oldPod.metadata[field]))) &&
        [variables.notes, variables.oldNotes].all(side, side.all(field, field in ["controller.kubernetes.io/pod-deletion-cost"] ||
          (field in variables.notes && field in variables.oldNotes && variables.notes[field] == variables.oldNotes[field])))
      message: queuewake may change only a pod's annotation controller.kubernetes.io/pod-deletion-cost
      reason: Forbidden
    - expression: |-
        [variables.notes, variables.oldNotes].all(notes,
          notes[?'controller.kubernetes.io/pod-deletion-cost'].orValue('') in ['', '1000000101', '1000000102'])
      message: queuewake may set and remove only its own two deletion costs
      reason: Forbidden
---
# Source: queuewake/templates/admission-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "queuewake-jobs"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
spec:
  failurePolicy: Fail
  matchConstraints:
    # The server's defaults, stated so that a GitOps tool sees no drift.
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: ["batch"], apiVersions: ["*"], resources: ["jobs"], operations: [UPDATE], scope: "*"}
  matchConditions:
    - name: is-queuewake
      expression: |-
        request.userInfo.username in [
          'system:serviceaccount:queuewake:queuewake', 'system:serviceaccount:queuewake:queuewake-wake']
  variables:
    - {name: job, expression: dyn(object)}
    - {name: oldJob, expression: dyn(oldObject)}
    - {name: pod, expression: dyn(object.spec.template.spec)}
    - {name: oldPod, expression: dyn(oldObject.spec.template.spec)}
  validations:
    - expression: "oldObject.metadata.?labels[?'queuewake.dev/waker'].hasValue()"
      message: queuewake may change only a Job with the label queuewake.dev/waker
      reason: Forbidden
    - expression: |-
        [variables.job.metadata, variables.oldJob.metadata].all(side, side.all(field, field in ["generation","managedFields","resourceVersion"] ||
          (field in variables.job.metadata && field in variables.oldJob.metadata && variables.job.metadata[field] == variables.oldJob.metadata[field])))
      message: queuewake may not change a Job's metadata
      reason: Forbidden
    - expression: |-
        [variables.job.spec, variables.oldJob.spec].all(side, side.all(field, field in ["suspend","template"] ||
          (field in variables.job.spec && field in variables.oldJob.spec && variables.job.spec[field] == variables.oldJob.spec[field]))) &&
        [variables.job.spec.template, variables.oldJob.spec.template].all(side, side.all(field, field in ["spec"] ||
          (field in variables.job.spec.template && field in variables.oldJob.spec.template && variables.job.spec.template[field] == variables.oldJob.spec.template[field]))) &&
        [variables.pod, variables.oldPod].all(side, side.all(field, field in ["initContainers","containers"] ||
          (field in variables.pod && field in variables.oldPod && variables.pod[field] == variables.oldPod[field])))
      message: queuewake may only suspend, resume and resize a Job
      reason: Forbidden
    - expression: |-
        variables.pod.?initContainers.orValue([]).map(it, it.name) == variables.oldPod.?initContainers.orValue([]).map(it, it.name) &&
        variables.pod.?initContainers.orValue([]).all(now, variables.oldPod.initContainers.exists(was, now.name == was.name &&
          [now, was].all(side, side.all(field, field in ["resources"] ||
            (field in now && field in was && now[field] == was[field]))) &&
          [now.resources, was.resources].all(side, side.all(field, field in ["requests","limits"] ||
            (field in now.resources && field in was.resources && now.resources[field] == was.resources[field])))))
      message: queuewake may change only the requests and limits of a Job's initContainers
      reason: Forbidden
    - expression: |-
        variables.pod.?containers.orValue([]).map(it, it.name) == variables.oldPod.?containers.orValue([]).map(it, it.name) &&
        variables.pod.?containers.orValue([]).all(now, variables.oldPod.containers.exists(was, now.name == was.name &&
          [now, was].all(side, side.all(field, field in ["resources"] ||
            (field in now && field in was && now[field] == was[field]))) &&
          [now.resources, was.resources].all(side, side.all(field, field in ["requests","limits"] ||
            (field in now.resources && field in was.resources && now.resources[field] == was.resources[field])))))
      message: queuewake may change only the requests and limits of a Job's containers
      reason: Forbidden
---
# Source: queuewake/templates/admission-policy.yaml
# RBAC cannot limit what a patch changes. These policies do, for queuewake's own accounts and no others.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "queuewake-scale"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
spec:
  policyName: queuewake-scale
  validationActions: ["Deny","Audit"]
---
# Source: queuewake/templates/admission-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "queuewake-pods"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
spec:
  policyName: queuewake-pods
  validationActions: ["Deny","Audit"]
---
# Source: queuewake/templates/admission-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "queuewake-jobs"
  labels:
    app.kubernetes.io/instance: queuewake
    app.kubernetes.io/name: queuewake
    app.kubernetes.io/version: 0.1.0
spec:
  policyName: queuewake-jobs
  validationActions: ["Deny","Audit"]
