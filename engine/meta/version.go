package meta

// RabbitMQVersion is the release whose protocol, API and tools lepus follows.
// Every interface reports it, because clients choose their behaviour by it.
const RabbitMQVersion = "4.2.5"
