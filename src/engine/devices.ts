export const DEVICE_MAJOR = { memory: 1, tty: 4, console: 5, firstPty: 136, lastPty: 143 } as const;

interface DeviceRange {
  majors: readonly [first: number, last: number];
  /** All of them, if absent. */
  minors?: readonly number[];
}

/** The character devices that keep nothing of what is written to them. No rule on writing applies to these. */
export const HARMLESS_DEVICES: readonly DeviceRange[] = [
  // null, zero, full, random and urandom
  { majors: [DEVICE_MAJOR.memory, DEVICE_MAJOR.memory], minors: [3, 5, 7, 8, 9] },
  { majors: [DEVICE_MAJOR.tty, DEVICE_MAJOR.console] },
  { majors: [DEVICE_MAJOR.firstPty, DEVICE_MAJOR.lastPty] },
];

export const isHarmlessCharacterDevice = (major: number, minor: number): boolean =>
  HARMLESS_DEVICES.some(
    ({ majors, minors }) => major >= majors[0] && major <= majors[1] && (minors?.includes(minor) ?? true),
  );
