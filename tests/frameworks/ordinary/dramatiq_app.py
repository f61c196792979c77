"""Dramatiq with its defaults, on either broker."""

import json
import sys

import dramatiq
import job
from dramatiq import cli
from dramatiq.brokers.rabbitmq import RabbitmqBroker
from dramatiq.brokers.redis import RedisBroker

url, verb, options = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
dramatiq.set_broker((RabbitmqBroker if url.startswith("amqp") else RedisBroker)(url=url))
actor = dramatiq.actor(job.run)

if __name__ == "__main__":
    if verb == "send":
        actor.send_with_options(delay=options.pop("delay", None), kwargs=options)
    else:
        sys.exit(cli.main(cli.make_argument_parser().parse_args(["dramatiq_app"])))
