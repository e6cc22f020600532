# A Bunny subscriber takes topics through a server-named exclusive queue.
require "bunny"
require "timeout"

def expect(what, got, want)
  abort "#{what}: got #{got.inspect}, want #{want.inspect}" unless got == want
end

publisher = Bunny.new.start
subscriber = Bunny.new.start

channel = subscriber.create_channel
queue = channel.queue("", exclusive: true)
expect "prefix of the queue's name", queue.name[0, 8], "amq.gen-"
%w[trains.*.late ferries.#].each { |pattern| queue.bind(channel.topic("transit"), routing_key: pattern) }
inbox = Queue.new
queue.subscribe { |delivery, properties, body| inbox << [delivery.routing_key, properties.headers, body] }

transit = publisher.create_channel.topic("transit")
%w[trains.north.late trains.late buses.east.late ferries ferries.bay.full].each_with_index do |key, index|
  transit.publish("report #{index}", routing_key: key, headers: { "index" => index })
end
expect "deliveries", Timeout.timeout(10) { Array.new(3) { inbox.pop } }, [
  ["trains.north.late", { "index" => 0 }, "report 0"],
  ["ferries", { "index" => 3 }, "report 3"],
  ["ferries.bay.full", { "index" => 4 }, "report 4"]
]

begin
  publisher.create_channel.queue(queue.name, passive: true)
  abort "another connection could use the exclusive queue"
rescue Bunny::ResourceLocked => e
  expect "reply code", e.channel_close.reply_code, 405
end

subscriber.close
expect "the queue outlives its connection", publisher.queue_exists?(queue.name), false
transit.delete
publisher.close
