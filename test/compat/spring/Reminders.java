package reminders;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.SECONDS;

import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.springframework.amqp.AmqpRejectAndDontRequeueException;
import org.springframework.amqp.core.BindingBuilder;
import org.springframework.amqp.core.Declarables;
import org.springframework.amqp.core.DirectExchange;
import org.springframework.amqp.core.ExchangeBuilder;
import org.springframework.amqp.core.FanoutExchange;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageBuilder;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.amqp.core.TopicExchange;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;

/** A Spring Boot application that schedules reminders, and checks what becomes of each. */
@SpringBootApplication
public class Reminders {
  private static final int PATIENCE_SECONDS = 20;

  private final BlockingQueue<Message> due = new LinkedBlockingQueue<>();
  private final BlockingQueue<Message> strays = new LinkedBlockingQueue<>();
  private final RabbitTemplate template;

  Reminders(RabbitTemplate template) {
    this.template = template;
  }

  public static void main(String[] args) throws Exception {
    var application = new SpringApplication(Reminders.class);
    application.setDefaultProperties(Map.of(
        "spring.rabbitmq.publisher-confirm-type", "correlated",
        "spring.rabbitmq.publisher-returns", true,
        "spring.main.banner-mode", "off",
        "logging.level.root", "error"));
    try (var context = application.run(args)) {
      var reminders = context.getBean(Reminders.class);
      reminders.delayedOneIsOvertaken();
      reminders.unroutableOneIsReturned();
      reminders.alternateExchangeTakesStrays();
      reminders.fullQueueNacks();
      reminders.refusedOneIsDeadLettered();
    }
  }

  @Bean
  static Declarables topology() {
    TopicExchange later = ExchangeBuilder.topicExchange("later").delayed().build();
    DirectExchange desk = ExchangeBuilder.directExchange("desk").alternate("lost").build();
    var lost = new FanoutExchange("lost");
    var due = QueueBuilder.durable("due").deadLetterExchange("lost").build();
    var strays = QueueBuilder.durable("strays").quorum().build();
    var tray = QueueBuilder.durable("tray").maxLength(1).overflow(QueueBuilder.Overflow.rejectPublish).build();
    return new Declarables(later, desk, lost, due, strays, tray,
        BindingBuilder.bind(due).to(later).with("remind.*"),
        BindingBuilder.bind(tray).to(desk).with("tray"),
        BindingBuilder.bind(strays).to(lost));
  }

  @RabbitListener(queues = "due")
  void onDue(Message message) {
    if (text(message).equals("nonsense")) {
      throw new AmqpRejectAndDontRequeueException("not a reminder");
    }
    due.add(message);
  }

  @RabbitListener(queues = "strays")
  void onStray(Message message) {
    strays.add(message);
  }

  private void delayedOneIsOvertaken() throws Exception {
    var start = Instant.now();
    var never = send("later", "remind.me", "tomorrow", Duration.ofDays(1).toMillis());
    var soon = send("later", "remind.me", "soon", 500L);
    expect("acks", List.of(acked(never), acked(soon)), List.of(true, true));
    expect("return of a delayed message", soon.getReturned(), null);
    var properties = take(due, "soon");
    expect("arrived early", Instant.now().isBefore(start.plusMillis(500)), false);
    expect("received delay", properties.getReceivedDelayLong(), 500L);
    expect("exchange", properties.getReceivedExchange(), "later");
  }

  private void unroutableOneIsReturned() throws Exception {
    var sent = send("later", "forget.me", "unwanted", null);
    expect("ack", acked(sent), true);
    var returned = Objects.requireNonNull(sent.getReturned(), "nothing was returned before the confirm");
    expect("return", List.of(returned.getReplyCode(), returned.getReplyText(), text(returned.getMessage())),
        List.of(312, "NO_ROUTE", "unwanted"));
  }

  private void alternateExchangeTakesStrays() throws Exception {
    var sent = send("desk", "drawer", "misfiled", null);
    expect("ack", acked(sent), true);
    expect("return", sent.getReturned(), null);
    expect("routing key", take(strays, "misfiled").getReceivedRoutingKey(), "drawer");
  }

  private void fullQueueNacks() throws Exception {
    expect("ack with room", acked(send("desk", "tray", "first", null)), true);
    expect("ack when full", acked(send("desk", "tray", "second", null)), false);
  }

  private void refusedOneIsDeadLettered() throws Exception {
    send("later", "remind.me", "nonsense", 10L);
    var deaths = take(strays, "nonsense").getXDeathHeader().stream()
        .map(death -> List.of(death.get("reason"), death.get("queue"), death.get("count")))
        .toList();
    expect("deaths", deaths, List.of(List.of("rejected", "due", 1L)));
  }

  private CorrelationData send(String exchange, String key, String text, Long delay) {
    var message = MessageBuilder.withBody(text.getBytes(UTF_8)).build();
    message.getMessageProperties().setDelayLong(delay);
    var correlation = new CorrelationData();
    template.send(exchange, key, message, correlation);
    return correlation;
  }

  private static boolean acked(CorrelationData sent) throws Exception {
    return sent.getFuture().get(PATIENCE_SECONDS, SECONDS).ack();
  }

  private static MessageProperties take(BlockingQueue<Message> inbox, String text) throws InterruptedException {
    var message = Objects.requireNonNull(inbox.poll(PATIENCE_SECONDS, SECONDS), "timed out waiting for " + text);
    expect("message", text(message), text);
    return message.getMessageProperties();
  }

  private static String text(Message message) {
    return new String(message.getBody(), UTF_8);
  }

  private static void expect(String what, Object got, Object want) {
    if (!Objects.equals(got, want)) {
      throw new AssertionError(what + ": got " + got + ", want " + want);
    }
  }
}
