import { tsImport } from 'tsx/esm/api'

export default async function startServicesForTests() {
  const { startServices, findProgram } = await tsImport('./index.ts', import.meta.url)
  // Fetched now, so that no test's time limit has to cover it.
  await findProgram('kcat')
  // Few tests need these, and those say what to install.
  for (const program of ['chromium', 'postgres', 'prometheus-alertmanager']) await findProgram(program).catch(() => {})
  globalThis.services = await startServices()
  Object.assign(process.env, globalThis.services.env)
}
