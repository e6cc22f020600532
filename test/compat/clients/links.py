"""Links, outcomes, drain and request-response over AMQP 1.0, with Qpid Proton."""

import os
import unittest
import uuid

from proton import Delivery, Message, char, symbol, timestamp, ulong
from proton.reactor import AtMostOnce, ReceiverOption
from proton.utils import BlockingConnection, LinkDetached


class Temporary(ReceiverOption):
    def apply(self, receiver):
        receiver.source.capabilities.put_array(False, receiver.source.capabilities.SYMBOL)
        receiver.source.capabilities.enter()
        receiver.source.capabilities.put_symbol(symbol("temporary-queue"))
        receiver.source.capabilities.exit()


class Proton(unittest.TestCase):
    def connect(self, **options):
        connection = BlockingConnection(os.environ["AMQP_URL"], timeout=20, allowed_mechs="PLAIN", **options)
        self.addCleanup(connection.close)
        return connection

    def temporary(self, connection, credit=10):
        """Returns a receiver from a new queue, and that queue's address."""
        receiver = connection.create_receiver(None, dynamic=True, credit=credit, options=Temporary())
        return receiver, receiver.link.remote_source.address

    def test_any_body_and_properties_arrive_as_they_were_sent(self):
        receiver, address = self.temporary(self.connect(max_frame_size=4096))
        sender = self.connect().create_sender(address)
        properties = {"id": uuid.uuid4(), "letter": char("é"), "when": timestamp(1700000000123), "count": ulong(2**63)}
        for body in "text", {"list": [1, 2.5, None]}, os.urandom(1 << 20):
            sender.send(Message(body=body, id=uuid.uuid4(), subject="about", properties=properties, durable=True))
            message = receiver.receive()
            receiver.accept()
            self.assertEqual((message.body, message.subject, message.properties, message.durable), (body, "about", properties, True))

    def test_many_settled_messages_keep_their_order(self):
        receiver, address = self.temporary(self.connect(), credit=100)
        connection = self.connect()
        sender = connection.create_sender(address, options=AtMostOnce())
        for number in range(1000):
            sender.send(Message(body=number))
        connection.wait(lambda: sender.link.queued == 0 and connection.conn.transport.pending() == 0)
        self.assertEqual([receiver.receive().body for _ in range(1000)], list(range(1000)))

    def test_a_released_message_comes_again(self):
        receiver, address = self.temporary(self.connect())
        self.connect().create_sender(address).send(Message(body="again"))
        self.assertTrue(receiver.receive().first_acquirer)
        receiver.release(delivered=False)
        self.assertFalse(receiver.receive().first_acquirer)

    def test_a_drain_uses_up_the_credit(self):
        connection = self.connect()
        receiver, address = self.temporary(connection, credit=0)
        self.connect().create_sender(address).send(Message(body="only"))
        receiver.link.drain(5)
        connection.wait(lambda: not receiver.link.draining())
        self.assertEqual((receiver.fetcher.has_message, receiver.link.credit), (1, 0))

    def test_a_request_is_answered_through_the_anonymous_terminus(self):
        client, server = self.connect(), self.connect()
        (replies, reply_to), (requests, address) = self.temporary(client), self.temporary(server)
        client.create_sender(address).send(Message(body=20, reply_to=reply_to, correlation_id="sum"))
        request = requests.receive()
        server.create_sender(None).send(Message(body=request.body + 1, address=request.reply_to, correlation_id=request.correlation_id))
        reply = replies.receive()
        self.assertEqual((reply.body, reply.correlation_id), (21, "sum"))

    def test_what_has_nowhere_to_go(self):
        connection = self.connect()
        delivery = connection.create_sender("/exchanges/amq.direct/unbound").send(Message(body=1), error_states=[])
        self.assertEqual(delivery.remote_state, Delivery.RELEASED)
        with self.assertRaisesRegex(LinkDetached, "amqp:not-found"):
            connection.create_sender("/queues/missing")


unittest.main()
