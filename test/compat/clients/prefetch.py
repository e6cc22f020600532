"""kombu picks its kind of prefetch from the server's properties, and must pick as it does with RabbitMQ 4.2."""

import unittest

import kombu
from kombu.utils.text import version_string_as_tuple


class Kombu(unittest.TestCase):
    def setUp(self):
        self.connection = kombu.Connection("amqp://localhost", transport_options={"confirm_publish": True})
        self.addCleanup(self.connection.release)

    def test_server_properties(self):
        """Releases of kombu draw their lines at different versions, so this checks what they all read."""
        properties = self.connection.connection.server_properties
        self.assertEqual(properties["product"], "RabbitMQ")
        self.assertEqual(version_string_as_tuple(properties["version"])[:2], (4, 2))

    def test_each_consumer_has_its_own_prefetch(self):
        channel, bodies = self.connection.channel(), []
        queues = [kombu.Queue(name, exclusive=True, durable=False) for name in ("left", "right")]
        for queue in queues:
            for number in range(3):
                kombu.Producer(channel).publish([queue.name, number], routing_key=queue.name, declare=[queue])

        self.assertTrue(self.connection.qos_semantics_matches_spec)
        channel.basic_qos(prefetch_size=0, prefetch_count=1, a_global=False)
        with kombu.Consumer(channel, queues, callbacks=[lambda body, _: bodies.append(body)]):
            while len(bodies) < 2:
                self.connection.drain_events(timeout=10)
            waiting = [queue(channel).queue_declare(passive=True).message_count for queue in queues]
        self.assertCountEqual(bodies, [["left", 0], ["right", 0]])
        self.assertEqual(waiting, [2, 2])


if __name__ == "__main__":
    unittest.main()
