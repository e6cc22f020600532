"""A work queue, publisher confirms and RPC over direct reply-to, with pika."""

import unittest

import pika

REPLY_TO = "amq.rabbitmq.reply-to"


class Pika(unittest.TestCase):
    def channel(self):
        """Opens a channel on a connection of its own."""
        connection = pika.BlockingConnection(pika.ConnectionParameters("localhost"))
        self.addCleanup(connection.close)
        return connection.channel()

    def declare(self, queue):
        channel = self.channel()
        channel.queue_declare(queue, durable=True)
        self.addCleanup(channel.queue_delete, queue)
        return channel

    def receive(self, channel, queue):
        method, properties, body = next(channel.consume(queue, inactivity_timeout=10))
        self.assertIsNotNone(method, "no delivery")
        return method, properties, body

    def test_unfinished_work_goes_to_another_worker(self):
        producer = self.declare("chores")
        for chore in b"sweep", b"dust", b"mop":
            producer.basic_publish("", "chores", chore, pika.BasicProperties(delivery_mode=pika.DeliveryMode.Persistent))
        quitter, worker = self.channel(), self.channel()
        quitter.basic_qos(prefetch_count=1)
        worker.basic_qos(prefetch_count=1)

        def finish():
            method, _, body = self.receive(worker, "chores")
            worker.basic_ack(method.delivery_tag)
            return body, method.redelivered

        self.assertEqual(self.receive(quitter, "chores")[2], b"sweep")
        self.assertEqual([finish(), finish()], [(b"dust", False), (b"mop", False)])
        quitter.close()
        self.assertEqual(finish(), (b"sweep", True))
        worker.close()
        self.assertEqual(producer.basic_get("chores"), (None, None, None))

    def test_confirms_tell_routed_from_unroutable(self):
        channel = self.declare("receipts")
        channel.confirm_delivery()
        channel.basic_publish("", "receipts", b"kept", mandatory=True)
        self.assertEqual(self.channel().basic_get("receipts", auto_ack=True)[2], b"kept")
        with self.assertRaises(pika.exceptions.UnroutableError) as raised:
            channel.basic_publish("", "nowhere", b"returned", mandatory=True)
        returns = [(message.method.reply_code, message.body) for message in raised.exception.messages]
        self.assertEqual(returns, [(312, b"returned")])

    def test_rpc_over_direct_reply_to(self):
        server, client, replies = self.declare("shout"), self.channel(), []

        def on_reply(channel, _method, properties, body):
            replies.append((properties.correlation_id, body))
            channel.stop_consuming()

        client.basic_consume(REPLY_TO, on_reply, auto_ack=True)
        client.basic_publish("", "shout", b"hello", pika.BasicProperties(reply_to=REPLY_TO, correlation_id="7"))

        method, request, body = self.receive(server, "shout")
        server.basic_publish("", request.reply_to, body.upper(), pika.BasicProperties(correlation_id=request.correlation_id))
        server.basic_ack(method.delivery_tag)

        client.connection.call_later(10, client.stop_consuming)
        client.start_consuming()
        self.assertEqual(replies, [("7", b"HELLO")])


if __name__ == "__main__":
    unittest.main()
