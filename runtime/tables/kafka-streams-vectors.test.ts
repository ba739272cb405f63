import { test } from '@jest/globals'
import { checkVector, vectors } from './test-support/kafka-streams-vectors.ts'

// The seeds differ in their offset, so that some case crashes after each step.
test.each(vectors)('case $seed matches the output of Kafka Streams', (vector) => checkVector(vector, vectors.length))
