import type { Command } from 'commander'

/** Variables that belong to no flag. Kubernetes adds the service variables for any service named `millrace…`. */
const NON_FLAG_VARIABLES = /^MILLRACE_TRACE$|_SERVICE_(HOST|PORT)|_PORT(_\d+_|$)/

/** Drops the empty `MILLRACE_…` variables, and warns of those that no command reads. */
export function validateEnvironmentVariables(program: Command): void {
  const flagVariables = listFlagVariables(program)
  for (const [name, value] of Object.entries(process.env)) {
    if (!name.startsWith('MILLRACE_')) continue
    // Compose files and Kubernetes leave a variable empty to say that it is not set.
    if (value?.trim() === '') delete process.env[name]
    else if (!flagVariables.includes(name) && !NON_FLAG_VARIABLES.test(name)) {
      console.error(`millrace: ${name} is ignored, since no flag has that name. --help lists the variables`)
    }
  }
}

function listFlagVariables({ options, commands }: Command): string[] {
  return [...options.flatMap(({ envVar }) => envVar ?? []), ...commands.flatMap(listFlagVariables)]
}
