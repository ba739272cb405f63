import { test } from '@jest/globals'
import { checkVector, selectImplementation, vectors } from './test-support/flink-vectors.ts'

const cases = vectors.flatMap((vector) =>
  [0, 2].map((offset) => ({ vector, implementation: selectImplementation(vector.seed + offset) })),
)

test.each(cases)('case $vector.seed matches the output of Flink with $implementation', ({ vector, implementation }) =>
  checkVector(vector, implementation),
)
