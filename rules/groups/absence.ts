import { FIRING, PENDING, type Group, type GroupLogic, type GroupOutput, type Schedule } from './group.ts'

/** A group is pending since its last record, and fires `absentForMs` later. */
export class AbsenceLogic implements GroupLogic {
  constructor(private readonly absentForMs: number) {}

  getDeadline(group: Group): number {
    return group.status === PENDING ? group.since + this.absentForMs : Infinity
  }

  startInstant(): void {}

  add(group: Group, time: number, _input: number, output: GroupOutput): void {
    if (group.status === FIRING) output.resolve(group, time)
    group.status = PENDING
    group.since = time
  }

  endInstant(group: Group, time: number, output: GroupOutput): void {
    if (this.getDeadline(group) <= time) output.fire(group, time)
  }

  /** A record can only postpone a running deadline. */
  plan(group: Group, schedule: Schedule): void {
    schedule.wakeTime = this.getDeadline(group)
    schedule.margin = group.status === PENDING ? 1 : 0
  }

  getMarginUse(): number {
    return 0
  }
}
