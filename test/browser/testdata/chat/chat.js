// A page that speaks STOMP and MQTT 3.1.1 through the browser's own WebSocket.

/** A WebSocket whose messages are awaited one by one. */
class Line {
  /** @type {(string | ArrayBuffer)[]} */
  received = [];
  wake = () => {};

  /** @param {string} url @param {string[]} subprotocols */
  constructor(url, subprotocols) {
    this.socket = new WebSocket(url, subprotocols);
    this.socket.binaryType = "arraybuffer";
    this.socket.onmessage = ({ data }) => (this.received.push(data), this.wake());
    this.opened = new Promise((resolve, reject) => Object.assign(this.socket, { onopen: resolve, onerror: reject }));
    /** @type {Promise<CloseEvent>} */
    this.closed = new Promise((resolve) => (this.socket.onclose = resolve));
  }

  /** @param {string | Uint8Array<ArrayBuffer>} data */
  async ask(data) {
    await this.opened;
    this.socket.send(data);
    return this.next();
  }

  async next() {
    while (this.received.length === 0) await new Promise((resolve) => (this.wake = () => resolve(null)));
    return /** @type {string | ArrayBuffer} */ (this.received.shift());
  }
}

/** @param {string | ArrayBuffer} message */
const bytes = (message) => new Uint8Array(/** @type {ArrayBuffer} */ (message));
/** @param {string} text */
const utf8 = (text) => [...new TextEncoder().encode(text)];
/** @param {string} text */
const counted = (text) => [0, utf8(text).length, ...utf8(text)];
/** @param {number} type @param {number[]} rest under 128 bytes */
const packet = (type, ...rest) => Uint8Array.of(type, rest.length, ...rest);
/** @param {string | ArrayBuffer} frame */
const bodyOf = (frame) => String(frame).split("\n\n")[1].split("\0")[0];

/** @type {Line} */
let stomp;
/** @type {Line} */
let mqtt;

/** @param {string} stompURL @param {string} mqttURL @param {string} user @param {string} password */
async function logIn(stompURL, mqttURL, user, password) {
  stomp = new Line(stompURL, ["v10.stomp", "v12.stomp"]);
  const connected = await stomp.ask(`CONNECT\naccept-version:1.2\nlogin:${user}\npasscode:${password}\n\n\0`);
  mqtt = new Line(mqttURL, ["mqtt"]);
  const connack = await mqtt.ask(packet(0x10, ...counted("MQTT"), 4, 0xc2, 0, 0, ...counted("page"), ...counted(user), ...counted(password)));
  return [String(connected).split("\n")[0], bytes(connack)[3] === 0 ? "accepted" : "refused"];
}

/** @param {Parameters<typeof logIn>} login */
async function chat(...login) {
  await logIn(...login);
  await stomp.ask("SUBSCRIBE\nid:s\ndestination:/topic/chat.stomp\nreceipt:r\n\n\0");
  await mqtt.ask(packet(0x82, 0, 1, ...counted("chat/mqtt"), 0));
  const seen = [stomp.socket.protocol, mqtt.socket.protocol];

  stomp.socket.send("SEND\ndestination:/topic/chat.mqtt\n\nhéllo\0");
  const payload = bytes(await mqtt.next()).slice(2 + counted("chat/mqtt").length);
  seen.push(`MQTT got ${new TextDecoder().decode(payload)}`);
  mqtt.socket.send(packet(0x30, ...counted("chat/stomp"), ...payload));
  seen.push(`STOMP got ${bodyOf(await stomp.next())}`);

  // The browser sends a message of this size in fragments.
  const large = await stomp.ask(`SEND\ndestination:/topic/chat.stomp\n\n${"x".repeat(300000)}\0`);
  seen.push(`STOMP got ${bodyOf(large).length} bytes of text`);
  // A browser would fail the connection over a text message that is not UTF-8.
  mqtt.socket.send(packet(0x30, ...counted("chat/stomp"), 0xff));
  seen.push(`STOMP got ${typeof (await stomp.next()) === "string" ? "text" : "binary"}`);
  return seen;
}

/** The broker closes one socket, and the page the other. */
async function hangUp() {
  await stomp.ask("DISCONNECT\nreceipt:r\n\n\0");
  mqtt.socket.close(1000);
  return (await Promise.all([stomp.closed, mqtt.closed])).map(({ code, wasClean }) => `${code} ${wasClean ? "clean" : "broken"}`);
}
