import type { HandlerLogger } from '../../core/api/process-function.ts'
import type { FailureHandler } from '../matching/compiled-rule.ts'

const MAX_WARNING_COUNT = 100

/** Returns a handler that counts each failure, and logs the first of each rule, since it often shows a misspelt field. */
export function createFailureHandler(log: HandlerLogger): FailureHandler {
  let warningCount = 0
  return ({ id, counters }, field, { reason }) => {
    counters.lastError = `${field}: ${reason}`
    if (++counters.errorCount > 1 || warningCount++ >= MAX_WARNING_COUNT) return
    log.warn(
      { ruleId: id, field },
      `Rule ${JSON.stringify(id)} failed on a record, which therefore does not match it: ${counters.lastError}. ` +
        'Further failures of this rule are only counted',
    )
  }
}
