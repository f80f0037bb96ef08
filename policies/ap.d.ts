declare module "*.ap" {
  const text: string;
  export default text;
}
