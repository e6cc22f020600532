// The parts of the HTTP API's answers that the console reads, for JSDoc comments to name.
// A figure is optional wherever the API may leave it out until it has been sampled.

type Table = Record<string, unknown>;

/** What may be appended to an element. Null, undefined and false stand for nothing. */
type Child = Node | string | null | undefined | false | Child[];

interface Paged<T> { items: T[]; filtered_count: number; total_count: number }

interface Sample { sample: number; timestamp: number }
interface Details { rate: number; samples?: Sample[] }
type MessageStats = Partial<Record<`${string}_details`, Details>>;

interface Depth {
  messages?: number;
  messages_ready?: number;
  messages_unacknowledged?: number;
  messages_ready_details?: Details;
  messages_unacknowledged_details?: Details;
}

interface Named { vhost: string; name: string }

interface Overview {
  node?: string;
  cluster_name: string;
  message_stats?: MessageStats;
  queue_totals?: Depth;
  object_totals?: Record<string, number>;
  listeners?: { node?: string; protocol: string; ip_address: string; port: number }[];
}

interface BrokerNode {
  name: string;
  running?: boolean;
  being_drained?: boolean;
  uptime?: number;
  mem_used?: number;
  mem_limit?: number;
  mem_alarm?: boolean;
  fd_used?: number;
  fd_total?: number;
  disk_free?: number;
  disk_free_limit?: number;
  disk_free_alarm?: boolean;
}

interface Core {
  core: number;
  cpu?: number | null;
  connections: number;
  queues: number;
  busy: number;
  publish_rate: number;
  deliver_rate: number;
}

interface Resource extends Named {
  type: string;
  durable: boolean;
  auto_delete: boolean;
  exclusive?: boolean;
  internal?: boolean;
  arguments: Table;
  policy?: string | null;
  message_stats?: MessageStats;
}

interface Queue extends Resource, Depth {
  node?: string;
  leader?: string | null;
  members?: string[];
  online?: string[];
  lag?: Record<string, number>;
  state?: string;
  consumers?: number;
  message_bytes?: number;
  operator_policy?: string | null;
  effective_policy_definition?: Table;
  consumer_details?: Consumer[];
}

interface Consumer {
  consumer_tag: string;
  queue: Named;
  channel_details?: { name?: string };
  ack_required: boolean;
  prefetch_count: number;
  active?: boolean;
}

interface Binding {
  vhost: string;
  source: string;
  destination: string;
  destination_type: "queue" | "exchange";
  routing_key: string;
  arguments: Table;
  properties_key: string;
}

interface Explanation {
  bindings: Binding[];
  alternates: { source: string; destination: string }[];
  queues: string[];
}

interface Message {
  position?: number;
  exchange: string;
  routing_key: string;
  redelivered: boolean;
  properties: Table;
  payload: string;
  payload_bytes: number;
  payload_encoding: "string" | "base64";
}

interface Connection extends Named {
  node?: string;
  user: string;
  state?: string;
  protocol?: string;
  ssl?: boolean;
  channels?: number;
  timeout?: number;
  frame_max?: number;
  auth_mechanism?: string;
  container_id?: string;
  connected_at?: number;
  client_properties?: Table;
  recv_oct_details?: Details;
  send_oct_details?: Details;
}

interface Session10 {
  channel_number: number;
  incoming_links: Link[];
  outgoing_links: Link[];
}

interface Link {
  handle: number;
  link_name: string;
  source_address?: string;
  target_address?: string | null;
  credit: number;
  delivery_count: number;
  session?: number;
}

interface Channel extends Named {
  user: string;
  state?: string;
  confirm?: boolean;
  transactional?: boolean;
  consumer_count?: number;
  prefetch_count?: number;
  messages_unacknowledged?: number;
  messages_unconfirmed?: number;
  connection_details?: { name?: string };
  consumer_details?: Consumer[];
  message_stats?: MessageStats;
}

interface User { name: string; tags: string[]; password_hash?: string; hashing_algorithm?: string }
interface Vhost extends Depth { name: string; description?: string; default_queue_type?: string }
interface Permission { user: string; vhost: string; exchange?: string; configure?: string; write: string; read: string }
interface Policy extends Named { pattern: string; "apply-to": string; priority: number; definition: Table }

interface Parameter extends Named { value: Table }

/** How a component's parameters are edited. */
interface ParameterForm {
  noun: string;
  component: string;
  text?: string;
  afterDeletion: string;
  /** The labels of the keys that have fields of their own. */
  rows: Record<string, string>[];
  others: Record<string, "string" | "number" | "boolean" | "JSON">;
}

interface LinkStatus {
  node: string;
  type: string;
  forwarded: number;
  pending: number;
  last_error?: string;
  last_error_timestamp?: string;
  /** Added by the console. */
  rate?: number;
}

interface Shovel extends LinkStatus, Partial<Record<`${"src" | "dest"}_${"queue" | "exchange" | "exchange_key" | "address"}`, string>> {
  name: string;
  vhost?: string;
  state: string;
  retrying?: boolean;
  internal?: boolean;
  src_uri: string;
  dest_uri: string;
}

interface FederationLink extends LinkStatus, Partial<Record<`${"" | "upstream_"}${"queue" | "exchange"}`, string>> {
  id: string;
  vhost: string;
  upstream: string;
  uri: string;
  status: string;
  blocked?: boolean;
}
