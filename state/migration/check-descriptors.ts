import { MillraceError } from '../../core/util/errors.ts'
import { checkOptionNames, checkPositiveInteger } from '../../core/util/options.ts'
import type { StateDescriptor, StateDescriptors } from '../../core/spi/state.ts'
import { isKeyedKind, isStateKind } from '../cells/state-format.ts'
import { Ttl } from '../handles/ttl.ts'
import { describeState } from '../labels.ts'

const OPTIONS = ['version', 'migrate', 'serializer']
const LIST_FUNCTIONS = ['weight', 'partitionIndex'] as const

/** Rejects an invalid declaration when the job is built, instead of at the first record. */
export function checkDescriptors(operatorId: string, descriptors: StateDescriptors): void {
  for (const [name, descriptor] of Object.entries(descriptors)) {
    const label = describeState(operatorId, name)
    if (!isStateKind(descriptor?.kind)) {
      throw new MillraceError('INVALID_JOB', `${label} must be declared by a call such as valueState() or listState()`)
    }
    checkOptions(label, descriptor)
    if (descriptor.kind === 'reducing') checkFunctions(label, descriptor, ['reduce'])
    if (descriptor.kind === 'aggregating') {
      checkFunctions(label, descriptor.aggregate, ['createAccumulator', 'add', 'getResult'])
    }
  }
}

function checkOptions(label: string, { kind, options, isMutable }: StateDescriptor): void {
  if (typeof options !== 'object' || options === null) {
    throw new MillraceError('INVALID_OPTION', `${label} takes an object of options, such as { version: 2 }`)
  }
  const ownOptions = kind === 'operatorList' ? LIST_FUNCTIONS : isKeyedKind(kind) && !isMutable ? ['ttl'] : []
  checkOptionNames(options, [...ownOptions, ...OPTIONS], label)
  checkFunctions(
    label,
    options,
    LIST_FUNCTIONS.filter((name) => options[name] !== undefined),
  )
  if (options.ttl !== undefined) new Ttl(options.ttl, label, Date.now)
  if (options.version !== undefined) checkPositiveInteger(options.version, `${label}: version`)
  if (options.migrate !== undefined) checkFunctions(label, options, ['migrate'])
  if (options.serializer !== undefined || isMutable)
    checkFunctions(label, options.serializer, ['serialize', 'deserialize'])
}

function checkFunctions(label: string, owner: object | undefined, names: readonly string[]): void {
  const missing = names.find((name) => typeof (owner as Record<string, unknown> | undefined)?.[name] !== 'function')
  if (missing) throw new MillraceError('INVALID_OPTION', `${label}: ${missing} must be a function`)
}
