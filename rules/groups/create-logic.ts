import type { RuleDefinition } from '../definition/definition.ts'
import { createInstanceCache } from '../shared-instances.ts'
import { AbsenceLogic } from './absence.ts'
import type { GroupLogic } from './group.ts'
import { SequenceLogic } from './sequence.ts'
import { ThresholdLogic } from './threshold.ts'

const getSharedLogic = createInstanceCache<GroupLogic>()

export function getGroupLogic(definition: RuleDefinition): GroupLogic {
  const { threshold, for: forMs, aggregate, window, resolution, absentFor, sequence, within } = definition
  const steps = sequence?.map(({ absent }) => absent)
  const description = JSON.stringify([threshold, forMs, aggregate, window, resolution, absentFor, steps, within])
  return getSharedLogic(description, () => createGroupLogic(definition))
}

function createGroupLogic(definition: RuleDefinition): GroupLogic {
  const { absentFor, sequence, within } = definition
  if (absentFor !== undefined) return new AbsenceLogic(absentFor)
  if (sequence === undefined) return new ThresholdLogic(definition)
  return new SequenceLogic(sequence.length, sequence.at(-1)!.absent === true, within!)
}
