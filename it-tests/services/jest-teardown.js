export default async function stopServicesForTests() {
  await globalThis.services?.stop()
}
