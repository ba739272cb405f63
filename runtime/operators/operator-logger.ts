import { format } from 'node:util'
import type { HandlerLogger } from '../../core/api/process-function.ts'
import type { Logger } from '../../core/spi/logger.ts'
import type { OperatorContext } from './operator.ts'

const HANDLER_COMPONENT = 'handler'

/** Whether `fields` are those of an entry that a handler wrote through `ctx.log`. */
export function isHandlerEntry(fields: { component?: unknown }): boolean {
  return fields.component === HANDLER_COMPONENT
}

/** Creates `ctx.log`: the job's logger, with the fields `component`, `operator` and `subtask` added to each entry. */
export function createOperatorLogger({ log, operatorId, subtaskIndex }: OperatorContext): HandlerLogger {
  const bindings = { component: HANDLER_COMPONENT, operator: operatorId, subtask: subtaskIndex }
  const createMethod =
    (level: keyof Logger): HandlerLogger['info'] =>
    (first: unknown, ...rest: unknown[]) => {
      if (Error.isError(first)) log[level]({ ...bindings, err: first }, format(...rest) || first.message)
      else if (typeof first === 'object') log[level]({ ...bindings, ...first }, format(...rest))
      else log[level]({ ...bindings }, format(first, ...rest))
    }
  return {
    debug: createMethod('debug'),
    info: createMethod('info'),
    warn: createMethod('warn'),
    error: createMethod('error'),
  }
}
