import type { ObjectId } from "../../../evaluate/operation.ts";
import { type IpEndpoint, isLoopback } from "./address.ts";

// A channel is an object that holds the labels of data on its way through a socket, from sender to receiver.

/**
 * Where data goes from a unix socket whose peer the kernel will not name. Any socket in its namespace may be the
 * reader.
 */
export const unknownPeerChannel = (socket: ObjectId): ObjectId => `from:${socket}`;
/** One direction of a TCP connection, which has these ports before it is accepted and after one end has closed. */
export const tcpChannel = (from: number, to: number): ObjectId => `tcp:${from}>${to}`;
export const tcpDestination = (id: ObjectId): number => (id.startsWith("tcp:") ? Number(id.split(">")[1]) : 0);
export const udpChannel = (port: number): ObjectId => `udp:${port}`;
export const datagramChannels = (to: IpEndpoint): ObjectId[] => (isLoopback(to) ? [udpChannel(to.port)] : []);

/** Holds the labels of all who could write a query to the socket. */
export const lookupChannel = (inode: number): ObjectId => `lookup:${inode}`;
