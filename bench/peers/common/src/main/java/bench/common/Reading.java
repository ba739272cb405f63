package bench.common;

public record Reading(String id, long ts, int vc) {
  /** In the join's input, a value of zero stands for a new person and any other for an auction. */
  public static final int PERSON = 0;
}
