import type { LayerTables } from "../../compile/layer.ts";
import { HEADER } from "../../compile/layout.ts";
import { hexPort } from "../../evaluate/access.ts";
import { Walker } from "../../evaluate/walker.ts";

/** What the layers' name patterns make of a name: empty if none matches, and equal for names they cannot tell apart. */
export function matchesOf(layers: LayerTables[]): (name: string) => string {
  const walkers = layers.map(({ id, words }) => ({ id, walker: new Walker(words) }));
  return (name) => {
    let matches = "";
    for (const { id, walker } of walkers) {
      for (const port of [0, ...walker.list(walker.at(HEADER.ports))]) {
        walker.begin(0);
        walker.run(walker.at(HEADER.names), `${name}:${hexPort(port)}`);
        if (walker.facts.some(Boolean)) matches += `${id}:${port}:${walker.facts} `;
      }
    }
    return matches;
  };
}
