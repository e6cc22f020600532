"""Queues, topics, transactions and replies with stomp.py, in each version of STOMP."""

import os
import queue
import unittest
import uuid

import stomp

HOST, PORT = os.environ["LEPUS_TEST_STOMP"].split(":")


class Client(stomp.ConnectionListener):
    def __init__(self, connection):
        self.connection, self.messages, self.answers = connection, queue.Queue(), queue.Queue()
        connection.set_listener("test", self)
        connection.connect("guest", "guest", wait=True)

    def on_message(self, frame):
        self.messages.put(frame)

    def on_receipt(self, frame):
        self.answers.put(frame)

    on_error = on_receipt

    def call(self, method, *args, **headers):
        """Sends a frame, and waits for its receipt."""
        getattr(self.connection, method)(*args, receipt=method, **headers)
        answer = self.answers.get(timeout=20)
        assert (answer.cmd, answer.headers.get("receipt-id")) == ("RECEIPT", method), answer

    def receive(self):
        return self.messages.get(timeout=20)


class Version12(unittest.TestCase):
    def open(self):
        return stomp.Connection12([(HOST, int(PORT))], vhost="/", heartbeats=(30000, 30000), auto_decode=False)

    def settle(self, client, method, frame, **headers):
        client.call(method, frame.headers["ack"], **headers)

    def client(self):
        client = Client(self.open())
        self.addCleanup(client.connection.disconnect)
        return client

    def subscriber(self, kind, ack="auto", **headers):
        """Returns a client and the destination that it has subscribed to."""
        client, destination = self.client(), f"/{kind}/{uuid.uuid4()}"
        client.call("subscribe", destination, id="s", ack=ack, headers={"auto-delete": "true", **headers})
        return client, destination

    def test_a_topic_carries_headers_and_any_bytes(self):
        reader, topic = self.subscriber("topic")
        self.client().call("send", topic, b"\x00\xff\n\n", content_type="image/png", colour="red")
        frame = reader.receive()
        self.assertEqual((frame.body, frame.headers["content-type"], frame.headers["colour"]), (b"\x00\xff\n\n", "image/png", "red"))

    def test_a_commit_acknowledges_one_message_and_sends_another(self):
        client, destination = self.subscriber("queue", ack="client", **{"prefetch-count": "1"})
        client.call("send", destination, "first")
        first = client.receive()
        for end, body in ("abort", "dropped"), ("commit", "second"):
            client.call("begin", "t")
            client.connection.send(destination, body, transaction="t")
            self.settle(client, "ack", first, transaction="t")
            client.call(end, "t")
        self.assertEqual(client.receive().body, b"second")

    def test_a_reply_comes_by_a_temporary_queue(self):
        (server, destination), asker = self.subscriber("topic"), self.client()
        asker.call("send", destination, "ping", **{"reply-to": "/temp-queue/answers"})
        server.call("send", server.receive().headers["reply-to"], "pong")
        self.assertEqual(asker.receive().body, b"pong")

    def test_a_nack_brings_the_message_again_with_its_escapes(self):
        client, destination = self.subscriber("queue", ack="client-individual")
        client.call("send", destination, "again", note="a:b\nc")
        self.settle(client, "nack", client.receive())
        headers = client.receive().headers
        self.assertEqual((headers["redelivered"], headers["note"]), ("true", "a:b\nc"))


class Version11(Version12):
    def open(self):
        return stomp.Connection11([(HOST, int(PORT))], vhost="/", auto_decode=False)

    def settle(self, client, method, frame, **headers):
        client.call(method, frame.headers["message-id"], frame.headers["subscription"], **headers)


class Version10(Version12):
    test_a_nack_brings_the_message_again_with_its_escapes = None  # 1.0 has neither

    def open(self):
        return stomp.Connection10([(HOST, int(PORT))], auto_decode=False)

    def settle(self, client, method, frame, **headers):
        client.call(method, frame.headers["message-id"], **headers)


if __name__ == "__main__":
    unittest.main()
