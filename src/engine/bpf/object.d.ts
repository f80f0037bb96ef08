/** Imported with `{ type: "file" }`: the path of the embedded copy. */
declare module "*.bpf.o" {
  const path: string;
  export default path;
}
