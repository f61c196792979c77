"""A worker with no framework: a BRPOP loop, or a consumer with automatic acknowledgement."""

import json
import sys

import job
import pika
from redis import Redis

url, verb, message = sys.argv[1:]

if url.startswith("amqp"):
    channel = pika.BlockingConnection(pika.URLParameters(url)).channel()
    channel.queue_declare("default", durable=True)
    if verb == "send":
        channel.confirm_delivery()
        channel.basic_publish("", "default", message)
    else:
        for _, _, body in channel.consume("default", auto_ack=True):
            job.run(**json.loads(body))
elif verb == "send":
    Redis.from_url(url).lpush("default", message)
else:
    redis = Redis.from_url(url)
    while True:
        if popped := redis.brpop("default", timeout=1):
            job.run(**json.loads(popped[1]))
