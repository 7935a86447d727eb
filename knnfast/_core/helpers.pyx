"""Starting a thread on another CPU than the caller's.

After a pause, Linux queues a new thread behind its parent, and takes milliseconds to move it.
"""

from _thread import start_new_thread
from types import BuiltinFunctionType


cdef extern from *:
    """
    #if defined(__linux__) && !defined(__ANDROID__) && !defined(Py_GIL_DISABLED)
    #include <pthread.h>
    #include <sched.h>

    // If a step fails, as with one allowed CPU, the thread runs wherever the system puts it.
    static void keep_off_this_cpu(unsigned long thread) {
      cpu_set_t allowed;
      int own = sched_getcpu();
      if (own >= 0 && sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        CPU_CLR(own, &allowed);
        pthread_setaffinity_np((pthread_t)thread, sizeof allowed, &allowed);
      }
    }
    #else
    static void keep_off_this_cpu(unsigned long thread) { (void)thread; }
    #endif
    """
    void keep_off_this_cpu(unsigned long thread)


def start_elsewhere(function, tuple arguments):
    # The thread cannot end, and free its handle, while this holds the GIL. With no GIL it could, so
    # there it is left where it starts.
    thread = start_new_thread(function, arguments)
    if isinstance(start_new_thread, BuiltinFunctionType):  # gevent's gives no thread
        keep_off_this_cpu(thread)
