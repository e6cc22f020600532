"""AMQP 0-8, with amqplib. RabbitMQ 4 does not speak it."""

import os
import unittest
from urllib.parse import urlparse

from amqplib import client_0_8 as amqp

URL = urlparse(os.environ["AMQP_URL"])


def connect(**options):
    return amqp.Connection(f"{URL.hostname}:{URL.port}", **options)


class Amqplib(unittest.TestCase):
    def setUp(self):
        self.connection = connect()
        self.addCleanup(self.connection.close)
        self.channel = self.connection.channel()
        self.channel.access_request("/data", active=True, write=True, read=True)
        self.queue, _, _ = self.channel.queue_declare(exclusive=True)

    def test_a_consumer_gets_a_routed_message_again_after_recover(self):
        self.assertEqual((self.connection.version_major, self.connection.version_minor), (8, 0))
        channel, got = self.channel, []
        channel.exchange_declare("legacy", "topic")
        channel.queue_bind(self.queue, "legacy", "a.*")
        channel.basic_consume(self.queue, callback=got.append)
        channel.basic_publish(amqp.Message(b"x" * 300000, application_headers={"n": 1}, priority=2), "legacy", "a.b")
        channel.wait()
        channel.basic_recover(requeue=True)
        channel.wait()
        seen = [(len(m.body), m.application_headers, m.priority, m.delivery_info["redelivered"]) for m in got]
        self.assertEqual(seen, [(300000, {"n": 1}, 2, False), (300000, {"n": 1}, 2, True)])

    def test_a_transaction_keeps_only_what_is_committed(self):
        self.channel.tx_select()
        for body, end in (b"dropped", self.channel.tx_rollback), (b"kept", self.channel.tx_commit):
            self.channel.basic_publish(amqp.Message(body), "", self.queue)
            end()
        self.assertEqual(self.channel.basic_get(self.queue, no_ack=True).body, b"kept")
        self.assertIsNone(self.channel.basic_get(self.queue))

    def test_refusals_have_their_codes(self):
        with self.assertRaises(amqp.AMQPChannelException) as raised:
            self.connection.channel().queue_declare("absent", passive=True)
        self.assertEqual(raised.exception.amqp_reply_code, 404)
        with self.assertRaises(amqp.AMQPConnectionException) as raised:
            connect(virtual_host="nowhere")
        self.assertEqual(raised.exception.amqp_reply_code, 530)


if __name__ == "__main__":
    unittest.main()
