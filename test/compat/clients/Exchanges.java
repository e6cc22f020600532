import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.BuiltinExchangeType;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** Routes messages through each of the four exchange types with the RabbitMQ Java client. */
public class Exchanges {
  private static final String END = "end";

  private record Subscriber(String queue, BlockingQueue<String> bodies) {}

  private final Channel publishing;
  private final Channel consuming;

  private Exchanges(Channel publishing, Channel consuming) {
    this.publishing = publishing;
    this.consuming = consuming;
  }

  public static void main(String[] args) throws Exception {
    var factory = new ConnectionFactory();
    factory.setHost("localhost");
    try (Connection publisher = factory.newConnection();
        Connection consumer = factory.newConnection()) {
      var exchanges = new Exchanges(publisher.createChannel(), consumer.createChannel());
      exchanges.direct();
      exchanges.fanout();
      exchanges.topic();
      exchanges.headers();
    }
  }

  private void direct() throws Exception {
    declare("parcels", BuiltinExchangeType.DIRECT);
    var north = subscribe("parcels", "north", null);
    var south = subscribe("parcels", "south", null);
    publish("parcels", "north", null, "skis");
    publish("parcels", "west", null, "boots");
    publish("parcels", "south", null, "sandals");
    expect(north, "skis");
    expect(south, "sandals");
  }

  private void fanout() throws Exception {
    declare("notices", BuiltinExchangeType.FANOUT);
    var first = subscribe("notices", "", null);
    var second = subscribe("notices", "ignored", null);
    publish("notices", "", null, "open");
    publish("notices", "anything", null, "closed");
    expect(first, "open", "closed");
    expect(second, "open", "closed");
  }

  private void topic() throws Exception {
    declare("weather", BuiltinExchangeType.TOPIC);
    var rain = subscribe("weather", "*.rain", null);
    var oslo = subscribe("weather", "oslo.#", null);
    publish("weather", "oslo.rain", null, "drizzle");
    publish("weather", "lima.rain", null, "mist");
    publish("weather", "oslo.rain.night", null, "sleet");
    publish("weather", "lima.wind", null, "breeze");
    expect(rain, "drizzle", "mist");
    expect(oslo, "drizzle", "sleet");
  }

  private void headers() throws Exception {
    declare("prints", BuiltinExchangeType.HEADERS);
    var all = subscribe("prints", "", Map.of("x-match", "all", "paper", "A4", "sides", 2));
    var any = subscribe("prints", "", Map.of("x-match", "any", "paper", "A4", "sides", 2));
    publish("prints", "", Map.of("paper", "A4", "sides", 2L), "thesis");
    publish("prints", "", Map.of("paper", "A4", "sides", 1), "letter");
    publish("prints", "", Map.of("paper", "A0", "sides", 1), "poster");
    expect(all, "thesis");
    expect(any, "thesis", "letter");
  }

  private void declare(String exchange, BuiltinExchangeType type) throws Exception {
    publishing.exchangeDeclare(exchange, type, false, true, null);
  }

  private Subscriber subscribe(String exchange, String key, Map<String, Object> arguments) throws Exception {
    var subscriber = new Subscriber(consuming.queueDeclare().getQueue(), new LinkedBlockingQueue<>());
    consuming.queueBind(subscriber.queue, exchange, key, arguments);
    consuming.basicConsume(
        subscriber.queue, true, (tag, delivery) -> subscriber.bodies.add(new String(delivery.getBody(), UTF_8)), tag -> {});
    return subscriber;
  }

  private void publish(String exchange, String key, Map<String, Object> headers, String body) throws Exception {
    publishing.basicPublish(exchange, key, new AMQP.BasicProperties.Builder().headers(headers).build(), body.getBytes(UTF_8));
  }

  /** A channel's messages reach a queue in order, so nothing can still be on its way behind a last marker. */
  private void expect(Subscriber subscriber, String... bodies) throws Exception {
    publish("", subscriber.queue, null, END);
    var received = new ArrayList<String>();
    for (String body; !END.equals(body = subscriber.bodies.poll(10, TimeUnit.SECONDS)); received.add(body)) {
      if (body == null) {
        throw new AssertionError("timed out after receiving " + received);
      }
    }
    if (!received.equals(List.of(bodies))) {
      throw new AssertionError("received " + received + ", want " + List.of(bodies));
    }
  }
}
