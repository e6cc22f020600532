"""MQTT with Paho and with Mosquitto's clients. The broker's name is in BROKER."""

import os
import queue
import subprocess
import unittest
import uuid

from paho.mqtt import client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

HOST, PORT = os.environ["LEPUS_TEST_MQTT"].split(":")
IS_LEPUS = os.environ["BROKER"] == "lepus"
BEST_QOS = 2 if IS_LEPUS else 1
PATIENCE = 30


class Sensors(unittest.TestCase):
    def setUp(self):
        self.topic = f"test/{uuid.uuid4().hex}"

    def client(self, version, will=None):
        """Connects anonymously. The client's messages and SUBACKs go to its inbox."""
        name = uuid.uuid4().hex[:20]
        client = paho.Client(paho.CallbackAPIVersion.VERSION2, name, protocol=version, reconnect_on_failure=False)
        client.name, client.inbox = name, queue.SimpleQueue()
        client.on_connect = lambda client, _data, _flags, reason, _properties: client.inbox.put(reason)
        client.on_subscribe = lambda client, _data, _id, reasons, _properties: client.inbox.put(reasons[0])
        client.on_message = lambda client, _data, message: client.inbox.put(message)
        if will:
            client.will_set(*will)
        client.connect(HOST, int(PORT))
        client.loop_start()
        self.addCleanup(client.loop_stop)
        self.addCleanup(client.disconnect)
        self.assertFalse(client.inbox.get(timeout=PATIENCE).is_failure)
        return client

    def subscriber(self, version, topic, qos):
        client = self.client(version)
        client.subscribe(topic, qos)
        self.assertEqual(client.inbox.get(timeout=PATIENCE).value, qos)
        return client

    def mosquitto(self, tool, *args):
        command = [f"mosquitto_{tool}", "-h", HOST, "-p", PORT, "-u", "guest", "-P", "guest", *map(str, args)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=PATIENCE).stdout

    def test_paho_carries_each_version_and_qos_in_order(self):
        for version in (paho.MQTTv31, paho.MQTTv311, paho.MQTTv5):
            for qos in range(BEST_QOS + 1):
                with self.subTest(version=version, qos=qos):
                    topic = f"{self.topic}/{int(version)}/{qos}"
                    subscriber, publisher = self.subscriber(version, f"{topic}/+", qos), self.client(version)
                    for n in range(50):
                        publisher.publish(f"{topic}/heat", n, qos)
                    messages = [subscriber.inbox.get(timeout=PATIENCE) for _ in range(50)]
                    self.assertEqual([(int(m.payload), m.qos) for m in messages], [(n, qos) for n in range(50)])

    def test_paho_gets_the_properties_that_mosquitto_sends(self):
        subscriber = self.subscriber(paho.MQTTv5, self.topic, 1)
        self.mosquitto("pub", "-V", "5", "-q", 1, "-t", self.topic, "-m", "21.5", "-D", "publish", "content-type", "text/plain",
                       "-D", "publish", "user-property", "unit", "°C", "-D", "publish", "response-topic", "back")
        message = subscriber.inbox.get(timeout=PATIENCE)
        self.assertEqual(message.payload, b"21.5")
        self.assertEqual(message.properties.json(), {"ContentType": "text/plain", "ResponseTopic": "back", "UserProperty": [("unit", "°C")]})

    def test_mosquitto_finds_what_came_while_it_was_away(self):
        for version in ("31", "311", "5"):
            with self.subTest(version=version):
                topic = f"{self.topic}/{version}"
                session = ("-V", version, "-c", "-i", uuid.uuid4().hex[:20], "-q", BEST_QOS, "-t", topic)
                self.mosquitto("sub", *session, "-E")
                self.mosquitto("pub", "-V", version, "-q", BEST_QOS, "-t", topic, "-m", "news", "--repeat", 3)
                self.assertEqual(self.mosquitto("sub", *session, "-C", 3, "-F", "%q %p"), f"{BEST_QOS} news\n" * 3)

    def test_mosquitto_gets_what_paho_has_retained(self):
        properties = Properties(PacketTypes.PUBLISH)
        properties.UserProperty = ("unit", "K")
        publisher = self.client(paho.MQTTv5)
        publisher.publish(f"{self.topic}/heat", "294", 1, retain=True, properties=properties).wait_for_publish(PATIENCE)
        # RabbitMQ retains a message after it has acknowledged it, but before it reads the next.
        publisher.publish(f"{self.topic}/other", "", 1).wait_for_publish(PATIENCE)
        wanted = f"{self.topic}/{'+' if IS_LEPUS else 'heat'}"
        self.assertEqual(self.mosquitto("sub", "-V", "5", "-t", wanted, "-C", 1, "-F", "%r %P %p"), "1 unit:K 294\n")
        self.mosquitto("pub", "-q", 1, "-t", f"{self.topic}/heat", "-r", "-n")

    def test_a_will_follows_a_takeover(self):
        watcher = self.subscriber(paho.MQTTv311, self.topic, 1)
        doomed = self.client(paho.MQTTv311, will=(self.topic, "gone", 1))
        self.mosquitto("pub", "-i", doomed.name, "-t", f"{self.topic}/other", "-n")
        self.assertEqual(watcher.inbox.get(timeout=PATIENCE).payload, b"gone")

    @unittest.skipUnless(IS_LEPUS, "RabbitMQ has no shared subscriptions")
    def test_a_group_gets_each_message_once(self):
        first, second = (self.subscriber(version, f"$share/workers/{self.topic}", 1) for version in (paho.MQTTv311, paho.MQTTv5))
        second.inbox = first.inbox
        publisher = self.client(paho.MQTTv5)
        for n in range(50):
            publisher.publish(self.topic, n, 1)
        self.assertEqual(sorted(int(first.inbox.get(timeout=PATIENCE).payload) for _ in range(50)), list(range(50)))


unittest.main()
