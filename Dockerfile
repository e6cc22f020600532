# An image that takes the place of RabbitMQ's: the same paths, user, variables and command names.
# `make image` gathers the first stage's files on a Debian host instead, and so pulls no image.
FROM golang:1.26-bookworm AS parts
RUN apt-get update && apt-get install --yes --no-install-recommends bash-static busybox-static ca-certificates tzdata
WORKDIR /src
COPY . .
RUN make build GO_LDFLAGS='-s -w' && packaging/image/gather /image

FROM scratch
COPY --from=parts /image /
RUN ["/bin/sh", "-ec", "lepus link /usr/bin; for dir in /etc/rabbitmq /var/lib/rabbitmq /var/log/rabbitmq; do mkdir -p $dir; chown -R rabbitmq:rabbitmq $dir; chmod 1777 $dir; done; chmod 1777 /tmp"]

# The data is under mnesia, since some mount their volume there. The port opens only if there is an Erlang cookie.
ENV PATH=/usr/local/bin:/usr/bin:/bin \
    HOME=/var/lib/rabbitmq \
    RABBITMQ_MNESIA_BASE=/var/lib/rabbitmq/mnesia \
    RABBITMQ_LOG_BASE=/var/log/rabbitmq \
    RABBITMQ_DIST_PORT=25672
VOLUME /var/lib/rabbitmq
EXPOSE 5671 5672 15671 15672 15691 15692 25672
HEALTHCHECK --interval=5s --timeout=5s --start-period=3m CMD ["rabbitmq-diagnostics", "-q", "check_running"]

# The broker runs as the user 999. rabbitmq-server is root only to take over a new bind mount,
# which Docker creates for root; with --user, nothing ever is.
ENTRYPOINT ["docker-entrypoint.sh"]
CMD ["rabbitmq-server"]
