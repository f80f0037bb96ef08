import * as layout from "../../compile/layout.ts";
import { ATTEMPTS } from "../../evaluate/operation.ts";
import { LIMITS } from "../../policy/limits.ts";
import type { Struct } from "../../system/struct.ts";
import { HARMLESS_DEVICES } from "../devices.ts";
import { DNS_PORT, RANKING_PORT, REQUEST, REQUEST_PRCTL } from "../engine.ts";
import { SNAP_LAUNCHER } from "../unrunnable.ts";
import { CONSTANTS, STRUCTS } from "./abi.ts";
import * as authority from "./authority-abi.ts";

type Constants = Record<string, number | Readonly<Record<string, number>>>;

const snake = (name: string): string => name.replace(/([a-z])([A-Z])/g, "$1_$2").toLowerCase();

function defines(constants: Constants, prefix = ""): string[] {
  return Object.entries(constants).flatMap(([name, value]) => {
    const spelled = prefix + snake(name).toUpperCase();
    return typeof value === "number" ? [`#define ${spelled} ${value}U`] : defines(value, `${spelled}_`);
  });
}

function declaration({ name, fields, size }: Pick<Struct, "name" | "fields" | "size">): string[] {
  const members = Object.entries(fields).map(([field, type]) => `    ${type.declare(snake(field))};`);
  return [`struct ${name} {`, ...members, "};", `_Static_assert(sizeof(struct ${name}) == ${size}, "${name}");`];
}

function harmlessDeviceTest(): string {
  const ranges = HARMLESS_DEVICES.map(({ majors: [first, last], minors }) => {
    const minor = minors?.map((number) => `(minor) == ${number}`).join(" || ") ?? "1";
    return `((major) >= ${first} && (major) <= ${last} && (${minor}))`;
  });
  return `#define IS_HARMLESS_DEVICE(major, minor) (${ranges.join(" || ")})`;
}

/** The C view of the table layout and of the maps. */
export function renderHeader(): string {
  const ATTEMPT = Object.fromEntries(ATTEMPTS.map((name, index) => [name, index]));
  const constants = defines({
    ...layout,
    ...CONSTANTS,
    ...authority.CONSTANTS,
    LIMIT: LIMITS,
    ATTEMPT,
    DNS_PORT,
    RANKING_PORT,
    REQUEST,
    REQUEST_PRCTL,
  });
  return [
    "// Generated from the TypeScript declarations.",
    "#pragma once",
    ...constants,
    harmlessDeviceTest(),
    `#define SNAP_LAUNCHER "${SNAP_LAUNCHER}"`,
    ...[...STRUCTS, ...authority.STRUCTS].flatMap(declaration),
    "",
  ].join("\n");
}
