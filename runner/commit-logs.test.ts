import { expect, test } from '@jest/globals'
import { checkGenerationCommitLog } from './commit-logs.ts'

function checkKinds(generationKind: string | undefined, jobKind: string | undefined) {
  const generation: any = { record: 1, id: 'a', phase: 'open', dataflow: {}, commitLogKind: generationKind }
  checkGenerationCommitLog(generation, { commitLog: jobKind && { kind: jobKind } } as any)
}

test.each([
  [undefined, undefined],
  [undefined, 'kafka'],
  ['files', 'files'],
])('a cluster generation with commitLogKind %s accepts a job with the kind %s', (generationKind, jobKind) => {
  expect(() => checkKinds(generationKind, jobKind)).not.toThrow()
})

test.each([
  [undefined, 'files'],
  ['files', 'kafka'],
  ['files', undefined],
])('a cluster generation with commitLogKind %s rejects a job with the kind %s', (generationKind, jobKind) => {
  expect(() => checkKinds(generationKind, jobKind)).toThrow(expect.objectContaining({ code: 'INCOMPATIBLE_STATE' }))
})
