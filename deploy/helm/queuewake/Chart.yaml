apiVersion: v2
name: queuewake
description: A metrics adapter that lets the stock HPA take RabbitMQ and Redis queue workers to zero and back
type: application
version: 0.1.0
appVersion: "0.1.0"
# Without -0, Helm would refuse a hosted version such as 1.30.2-eks-abc as a prerelease.
kubeVersion: ">=1.30.0-0"
keywords: [autoscaling, hpa, rabbitmq, redis, scale-to-zero]
annotations:
  artifacthub.io/license: Apache-2.0
