#!/bin/sh
# Scripts for RabbitMQ's image call this by name. rabbitmq-server does the work, so that those that do not are served too.
exec "$@"
