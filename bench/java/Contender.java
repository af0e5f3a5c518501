/** The JDK's pools. Each kind gets its own JVM, so that the JIT specialises for it. */
final class Contender {
    private Contender() {}

    public static void main(String[] args) throws Exception {
        QueueRows queue = new QueueRows(args[0]);
        Protocol.serve(request -> switch (request.row()) {
            case "flood" -> queue.flood(request);
            case "bounded" -> queue.bounded(request);
            case "small_work" -> queue.smallWork(request);
            case "futures" -> queue.futures(request);
            case "round_trip" -> queue.roundTrip(request);
            case "trickle" -> queue.trickle(request);
            case "idle" -> queue.idle(request);
            case "memory" -> queue.memory(request);
            case "with_feature" -> PriorityRow.measure(request);
            case "timers" -> TimerRows.timers(request);
            case "lateness" -> TimerRows.lateness(request);
            case "fib" -> JoinRows.fib(request);
            case "tree_sum" -> JoinRows.treeSum(request);
            case "enter" -> JoinRows.enter(request);
            default -> throw new IllegalArgumentException("unknown row " + request.row());
        });
    }
}
