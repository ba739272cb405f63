import type { JobReference } from '../runner/job-location.ts'

export const STEP_ARGUMENT_HELP = '[step] is the id given to process, reduce or the like'

/** Resolves the arguments `[job] [step]`. A single one is the job if such a job exists, and otherwise the operator id. */
export async function resolveJobAndOperator(
  args: readonly string[],
  flags: JobReference & { step?: string },
): Promise<[job: string | undefined, operatorId: string | undefined]> {
  const { isJobReference } = await import('../runner/job-location.ts')
  const [first, second] = args
  const isOperatorId =
    args.length === 1 && flags.step === undefined && (flags.job !== undefined || !(await isJobReference(first!, flags)))
  return isOperatorId ? [flags.job, first] : [first ?? flags.job, second ?? flags.step]
}
