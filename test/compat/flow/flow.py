"""Sends numbered messages through a queue with pika, checks them, and prints the rate: flow.py URL COUNT"""

import sys
import threading
import time

import pika

parameters, count = pika.URLParameters(sys.argv[1]), int(sys.argv[2])


def body(n):
    return n.to_bytes(8, "big").ljust(200, b"\0")


def publish(queue):
    with pika.BlockingConnection(parameters) as connection:
        channel = connection.channel()
        for n in range(count):
            channel.basic_publish("", queue, body(n))


with pika.BlockingConnection(parameters) as connection:
    channel = connection.channel()
    channel.basic_qos(prefetch_count=300)
    queue = channel.queue_declare("", exclusive=True).method.queue
    start = time.monotonic()
    publisher = threading.Thread(target=publish, args=(queue,), daemon=True)
    publisher.start()
    for n, (method, _, got) in zip(range(count), channel.consume(queue, inactivity_timeout=30)):
        if got != body(n):
            sys.exit(f"message {n} is lost or changed")
        channel.basic_ack(method.delivery_tag)
    if n != count - 1:
        sys.exit("the consumer was cancelled")
    print(f"receiving rate avg: {count / (time.monotonic() - start):.0f} msg/s")
    publisher.join()
