import { readFileSync } from 'node:fs'

export interface SensorReading {
  id: string
  ts: number
  vc: number
}

/** Reads the file of `{ id, ts, vc }` lines that SENSOR_READINGS names, or generates readings if it is not set. */
export function loadSensorReadings(): SensorReading[] {
  const { SENSOR_READINGS: path } = process.env
  if (!path) return generateReadings()
  return readFileSync(path, 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line) as SensorReading)
}

/** Each sensor reports every five minutes, now and then steps back in time, and all pause after each 1,000 readings. */
function generateReadings(): SensorReading[] {
  const sensors = ['machine_temperature', 'TravelTime_387', 'speed_1', 'speed_2', 'speed_3']
  return Array.from({ length: 20_000 }, (_, n) => ({
    id: sensors[n % sensors.length]!,
    ts: 1.4e12 + (n + 60 * Math.floor(n / 1000) - (n % 97 === 0 ? 30 : 0)) * 60_000,
    vc: ((n * 7919) % 1103) / 10,
  }))
}
