import type { ByteWriter } from '../../../core/util/bytes.ts'
import { SchemaValidationError } from '../validation.ts'
import { readTypeName } from '../type-field.ts'
import { tryWrite, writeLong, type Write } from './scalars.ts'
import { describeAvroType, type AvroKind, type AvroType } from './types.ts'
import { BranchValue, getBranchSelector, getBranchName, TYPE_KEY } from './unions.ts'

/**
 * Encodes the branch that `$type` or `$branches` names, or else the first match. Rejects a value that matches several
 * records.
 */
export function compileUnionWriter(union: AvroKind<'union'>, compile: (branch: AvroType) => Write): Write {
  const { branches } = union
  const writers = new Map(branches.map((branch, index) => [branch, prefixWithIndex(index, compile(branch))]))
  const nullIndex = branches.findIndex(({ kind }) => kind === 'null')
  const nonNullBranches = branches.filter(({ kind }) => kind !== 'null')
  const writeOnlyBranch = nonNullBranches.length === 1 ? writers.get(nonNullBranches[0]!) : undefined
  const selector = getBranchSelector(union)
  const tryBranch = (out: ByteWriter, branch: AvroType, value: unknown): SchemaValidationError | undefined =>
    tryWrite(out, () => writers.get(branch)!(out, value))

  function writeFittingBranch(out: ByteWriter, value: unknown): void {
    const candidates = selector.findCandidates(value)
    if (candidates.length === 1) return writers.get(candidates[0]!)!(out, value)
    let chosen: AvroType | undefined
    for (const branch of candidates) {
      if (chosen && !(chosen.kind === 'record' && branch.kind === 'record')) continue
      if (tryBranch(out, branch, value)) continue
      if (chosen)
        throw new SchemaValidationError(
          `matches both ${describeAvroType(chosen)} and ${describeAvroType(branch)}. Set ${TYPE_KEY} to one name`,
        )
      chosen = branch
    }
    if (chosen) return
    const typeName = readTypeName(value, TYPE_KEY)
    const subject = typeName === undefined ? '' : `the type '${typeName}' `
    throw new SchemaValidationError(`${subject}matches none of ${branches.map(describeAvroType).join(', ')}`)
  }

  return (out, input) => {
    const value = input instanceof BranchValue ? input.value : input
    if ((value === null || value === undefined) && nullIndex !== -1) return writeLong(out, nullIndex)
    if (writeOnlyBranch) return writeOnlyBranch(out, value)
    if (input instanceof BranchValue) {
      const named = branches.find((branch) => getBranchName(branch) === input.branchName)
      // The job may have replaced the value by one of another branch.
      if (named && !tryBranch(out, named, value)) return
    }
    writeFittingBranch(out, value)
  }
}

function prefixWithIndex(index: number, write: Write): Write {
  return (out, value) => {
    writeLong(out, index)
    write(out, value)
  }
}
