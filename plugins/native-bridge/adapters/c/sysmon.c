/* A Cheetah bridge that reports on a Linux machine: load and memory, CPU use over time, and a process's end.
 *
 *   gcc -O2 -o sysmon sysmon.c
 *
 * One thread polls stdin and a table of timed tasks, so it hears a cancel while others run.
 * The agent writes only valid JSON, with params that meet the schemas below, so a scanner is enough.
 */
#define _POSIX_C_SOURCE 200809L

#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MAX_TASKS = 256, MAX_LINE = 4 << 20, EXIT_POLL_MS = 50 };
enum { FAILED = 1, METHOD_NOT_FOUND = -32601, CANCELLED = -32800 };

#define JSON(...) #__VA_ARGS__

static const char DESCRIPTION[] = JSON({"protocol": 1, "actions": [
    {"name": "system_stats", "summary": "Read the load averages, memory and uptime.", "read_only": true,
     "schema": {"type": "object", "additionalProperties": false},
     "examples": [{}]},
    {"name": "sample_cpu", "summary": "Measure how busy the CPUs are, reporting each sample.",
     "read_only": true, "timeout_ms": null,
     "schema": {"type": "object", "additionalProperties": false, "properties": {
         "samples": {"type": "integer", "minimum": 1, "maximum": 86400, "default": 1},
         "interval_ms": {"type": "integer", "minimum": 50, "maximum": 60000, "default": 1000}}},
     "examples": [{"params": {"interval_ms": 50}}, {"params": {"samples": 9999, "interval_ms": 50}, "slow": true}]},
    {"name": "wait_for_exit", "summary": "Wait until a process has ended.", "read_only": true,
     "schema": {"type": "object", "additionalProperties": false, "required": ["pid"], "properties": {
         "pid": {"type": "integer", "minimum": 1, "maximum": 4194304}}}}
]});

/* Reading JSON. A value is a pointer to its first character, or NULL if it is absent. */

static const char *skip_space(const char *at) { return at + strspn(at, " \t\r"); }

static const char *skip_value(const char *at) {
    if (*at != '"' && *at != '{' && *at != '[') return at + strcspn(at, ",]} \t\r");
    int depth = 0;
    bool quoted = false;
    do {
        if (quoted && *at == '\\' && at[1]) at++;
        else if (*at == '"') quoted = !quoted;
        else if (!quoted && (*at == '{' || *at == '[')) depth++;
        else if (!quoted && (*at == '}' || *at == ']')) depth--;
    } while (*++at && (quoted || depth > 0));
    return at;
}

static bool is_text(const char *value, const char *text) {
    size_t length = strlen(text);
    return value && *value == '"' && strncmp(value + 1, text, length) == 0 && value[length + 1] == '"';
}

static const char *member(const char *object, const char *key) {
    if (!object || *object != '{') return NULL;
    for (const char *at = skip_space(object + 1); *at == '"'; at = skip_space(at + 1)) {
        const char *colon = skip_space(skip_value(at));
        if (*colon != ':') break;
        const char *value = skip_space(colon + 1);
        if (is_text(at, key)) return value;
        at = skip_space(skip_value(value));
        if (*at != ',') break;
    }
    return NULL;
}

static long long number(const char *object, const char *key, long long otherwise) {
    const char *value = member(object, key);
    return value ? (long long)strtod(value, NULL) : otherwise;
}

/* Writing messages. Every string is one of our own, so none needs escaping. */

static void succeed(long long id, const char *result) {
    printf("{\"jsonrpc\":\"2.0\",\"id\":%lld,\"result\":%s}\n", id, result);
}

static void fail(long long id, int kind, const char *code, const char *message, const char *payload) {
    printf("{\"jsonrpc\":\"2.0\",\"id\":%lld,\"error\":{\"code\":%d,\"message\":\"%s\","
           "\"data\":{\"code\":\"%s\",\"payload\":%s}}}\n", id, kind, message, code, payload);
}

/* Reading /proc. */

static bool slurp(const char *path, char *text, size_t size) {
    FILE *file = fopen(path, "r");
    if (!file) return false;
    size_t length = fread(text, 1, size - 1, file);
    text[length] = '\0';
    fclose(file);
    return length > 0;
}

struct ticks { double idle, total; };

static bool read_ticks(struct ticks *ticks) {
    char text[256];
    double t[8];
    if (!slurp("/proc/stat", text, sizeof text) ||
        sscanf(text, "cpu %lf %lf %lf %lf %lf %lf %lf %lf", t, t + 1, t + 2, t + 3, t + 4, t + 5, t + 6, t + 7) != 8)
        return false;
    *ticks = (struct ticks){t[3] + t[4], t[0] + t[1] + t[2] + t[3] + t[4] + t[5] + t[6] + t[7]};
    return true;
}

static double busy_percent(struct ticks from, struct ticks to) {
    return to.total > from.total ? 100 * (1 - (to.idle - from.idle) / (to.total - from.total)) : 0;
}

/* When a process began, which tells it from a later one with its pid. -1 if it has ended. */
static long long birth_of(long long pid) {
    char path[64], text[1024], state;
    long long threads, birth;
    snprintf(path, sizeof path, "/proc/%lld/stat", pid);
    const char *after_name = slurp(path, text, sizeof text) ? strrchr(text, ')') : NULL;
    if (!after_name ||
        sscanf(after_name, ") %c %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %lld %*s %lld",
               &state, &threads, &birth) != 3)
        return -1;
    return state == 'Z' && threads <= 1 ? -1 : birth;
}

static long long memory_bytes(const char *meminfo, const char *label) {
    const char *line = strstr(meminfo, label);
    return line ? 1024 * strtoll(line + strlen(label), NULL, 10) : 0;
}

static void system_stats(long long id) {
    char load[128], uptime[128], meminfo[4096], result[512];
    double one, five, fifteen;
    if (!slurp("/proc/loadavg", load, sizeof load) || !slurp("/proc/uptime", uptime, sizeof uptime) ||
        !slurp("/proc/meminfo", meminfo, sizeof meminfo) || sscanf(load, "%lf %lf %lf", &one, &five, &fifteen) != 3) {
        fail(id, FAILED, "read_error", "/proc cannot be read", "null");
        return;
    }
    snprintf(result, sizeof result,
             "{\"load\":[%.2f,%.2f,%.2f],\"cpus\":%ld,\"uptime_s\":%lld,"
             "\"memory_bytes\":%lld,\"available_memory_bytes\":%lld}",
             one, five, fifteen, sysconf(_SC_NPROCESSORS_ONLN), strtoll(uptime, NULL, 10),
             memory_bytes(meminfo, "MemTotal:"), memory_bytes(meminfo, "MemAvailable:"));
    succeed(id, result);
}

/* Tasks: requests that are answered later. */

static struct task {
    long long id, began_ms, due_ms, interval_ms;
    long long pid, birth;    /* wait_for_exit */
    long long wanted, taken; /* sample_cpu */
    struct ticks first, last;
    double peak;
} tasks[MAX_TASKS];
static int task_count;

static long long now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

/* What the task has found so far. The text lasts until the next call. */
static const char *findings(const struct task *task) {
    static char text[256];
    if (task->pid)
        snprintf(text, sizeof text, "{\"pid\":%lld,\"waited_ms\":%lld}", task->pid, now_ms() - task->began_ms);
    else
        snprintf(text, sizeof text, "{\"samples\":%lld,\"mean_percent\":%.1f,\"peak_percent\":%.1f}", task->taken,
                 busy_percent(task->first, task->last), task->peak);
    return text;
}

static void begin(struct task task) {
    task.began_ms = now_ms();
    task.due_ms = task.began_ms + task.interval_ms;
    if (task_count < MAX_TASKS) tasks[task_count++] = task;
    else fail(task.id, FAILED, "busy", "too many commands are running", "null");
}

/* Do what is due, and say whether the task is done. */
static bool step(struct task *task) {
    if (task->pid) return birth_of(task->pid) != task->birth;
    struct ticks ticks;
    if (!read_ticks(&ticks)) return false;
    double busy = busy_percent(task->last, ticks);
    task->last = ticks;
    if (busy > task->peak) task->peak = busy;
    printf("{\"jsonrpc\":\"2.0\",\"method\":\"progress\",\"params\":{\"id\":%lld,"
           "\"event\":{\"busy_percent\":%.1f}}}\n", task->id, busy);
    return ++task->taken >= task->wanted;
}

/* Returns how long to sleep, or -1 if nothing is scheduled. */
static int run_due_tasks(void) {
    long long now = now_ms(), sleep_ms = -1;
    for (int i = task_count - 1; i >= 0; i--) {
        struct task *task = &tasks[i];
        if (task->due_ms <= now) {
            task->due_ms = now + task->interval_ms;
            if (step(task)) {
                succeed(task->id, findings(task));
                *task = tasks[--task_count];
                continue;
            }
        }
        if (sleep_ms < 0 || task->due_ms - now < sleep_ms) sleep_ms = task->due_ms - now;
    }
    return (int)sleep_ms;
}

static void cancel(long long id) {
    for (int i = 0; i < task_count; i++) {
        if (tasks[i].id != id) continue;
        fail(id, CANCELLED, "cancelled", "cancelled", findings(&tasks[i]));
        tasks[i] = tasks[--task_count];
        return;
    }
}

static void run(long long id, const char *action, const char *params) {
    struct task task = {.id = id};
    if (is_text(action, "system_stats")) {
        system_stats(id);
    } else if (is_text(action, "sample_cpu")) {
        task.wanted = number(params, "samples", 1);
        task.interval_ms = number(params, "interval_ms", 1000);
        bool readable = read_ticks(&task.first);
        task.last = task.first;
        if (readable) begin(task);
        else fail(id, FAILED, "read_error", "/proc/stat cannot be read", "null");
    } else if (is_text(action, "wait_for_exit")) {
        task.pid = number(params, "pid", 0);
        task.birth = birth_of(task.pid);
        task.interval_ms = EXIT_POLL_MS;
        if (task.birth >= 0) begin(task);
        else fail(id, FAILED, "not_found", "no running process has that pid", "null");
    } else {
        fail(id, FAILED, "unknown_action", "no such action", "null");
    }
}

static void handle(const char *message) {
    const char *method = member(message, "method"), *params = member(message, "params");
    long long id = number(message, "id", 0);
    if (!member(message, "id")) {
        if (is_text(method, "cancel")) cancel(number(params, "id", 0));
    } else if (is_text(method, "describe")) {
        succeed(id, DESCRIPTION);
    } else if (is_text(method, "run")) {
        run(id, member(params, "action"), member(params, "params"));
    } else {
        fail(id, METHOD_NOT_FOUND, "unsupported", "no such method", "null");
    }
}

int main(void) {
    static char input[MAX_LINE];
    size_t filled = 0;
    for (;;) {
        int sleep_ms = run_due_tasks();
        if (fflush(stdout) != 0) return 1;
        struct pollfd readable = {.fd = STDIN_FILENO, .events = POLLIN};
        if (poll(&readable, 1, sleep_ms) <= 0) continue;
        ssize_t count = read(STDIN_FILENO, input + filled, sizeof input - filled);
        if (count < 0 && errno == EINTR) continue;
        if (count <= 0) return count < 0;

        char *line = input, *unseen = input + filled, *end = unseen + count;
        for (char *newline; (newline = memchr(unseen, '\n', (size_t)(end - unseen))); line = unseen = newline + 1) {
            *newline = '\0';
            handle(skip_space(line));
        }
        filled = (size_t)(end - line);
        if (filled == sizeof input) {
            fputs("a request is too long\n", stderr);
            return 1;
        }
        memmove(input, line, filled);
    }
}
