export { checkDescriptors } from './check-descriptors.ts'
export { getSubtaskParts } from './redistribute.ts'
export { type JobOperator, type JobState, type UpgradeOptions, upgradeState } from './upgrade-state.ts'
