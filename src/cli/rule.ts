import { addRule, removeRule } from "../control/client.ts";
import { Refusal } from "../text/refusal.ts";

export async function rule(action: string, argument: string): Promise<void> {
  if (action === "add") console.log(await addRule(argument));
  else if (action === "remove") console.log(removeRule(argument));
  else throw new Refusal(`there is no \`rule ${action}\``, "Use `rule add TEXT` or `rule remove NAME`.");
}
