# One node. With RabbitMQ's image in place of this one, the rest stays as it is.
name: lepus
services:
  broker:
    image: localhost/lepus
    hostname: broker
    restart: unless-stopped
    environment:
      RABBITMQ_DEFAULT_USER: ${RABBITMQ_DEFAULT_USER:-guest}
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_DEFAULT_PASS:-guest}
    # Give a user and password of your own before you open these to other hosts.
    ports:
      - 127.0.0.1:5672:5672
      - 127.0.0.1:15672:15672
    volumes:
      - data:/var/lib/rabbitmq
    healthcheck:
      test: rabbitmq-diagnostics -q check_port_connectivity
      interval: 5s
      start_period: 1m

volumes:
  data:
