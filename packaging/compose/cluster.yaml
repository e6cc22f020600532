# Three nodes that form a cluster. With RabbitMQ's image in place of this one, the rest stays as it is.
name: lepus-cluster

x-node: &node
  image: localhost/lepus
  restart: unless-stopped
  environment:
    RABBITMQ_ERLANG_COOKIE: ${RABBITMQ_ERLANG_COOKIE:?give the nodes a long, random secret}
    RABBITMQ_DEFAULT_USER: ${RABBITMQ_DEFAULT_USER:-guest}
    RABBITMQ_DEFAULT_PASS: ${RABBITMQ_DEFAULT_PASS:-guest}
  configs:
    - source: peers
      target: /etc/rabbitmq/conf.d/20-peers.conf
  healthcheck:
    test: rabbitmq-diagnostics -q check_port_connectivity
    interval: 5s
    start_period: 3m

# Give a user and password of your own before you open the ports to other hosts.
services:
  node1:
    <<: *node
    hostname: node1
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672"]
    volumes: ["data1:/var/lib/rabbitmq"]
  node2:
    <<: *node
    hostname: node2
    ports: ["127.0.0.1:5673:5672", "127.0.0.1:15673:15672"]
    volumes: ["data2:/var/lib/rabbitmq"]
  node3:
    <<: *node
    hostname: node3
    ports: ["127.0.0.1:5674:5672", "127.0.0.1:15674:15672"]
    volumes: ["data3:/var/lib/rabbitmq"]

configs:
  peers:
    file: peers.conf

volumes:
  data1:
  data2:
  data3:
