"""A worker with no framework: a BRPOP loop, or a consumer that acknowledges automatically or when it is done."""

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
        acknowledges = json.loads(message).get("acknowledges", False)
        for delivery, _, body in channel.consume("default", auto_ack=not acknowledges):
            job.run(**json.loads(body))
            if acknowledges:
                channel.basic_ack(delivery.delivery_tag)
elif verb == "send":
    Redis.from_url(url).lpush("default", message)
else:
    redis = Redis.from_url(url)
    while True:
        if popped := redis.brpop("default", timeout=1):
            job.run(**json.loads(popped[1]))
