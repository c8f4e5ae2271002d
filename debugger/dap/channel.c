#include "debugger/dap/channel.h"

#include "debugger/support/memory.h"

#include <marshal.h>
#include <sys/socket.h>

int channel_put(Buffer *output, PyObject *message) {
    OWNED bytes = PyMarshal_WriteObjectToString(message, Py_MARSHAL_VERSION);
    if (bytes == NULL) {
        return -1;
    }
    size_t length = PyBytes_GET_SIZE(bytes);
    buffer_append(output, (const char *)&length, sizeof length);
    buffer_append(output, PyBytes_AS_STRING(bytes), length);
    return 0;
}

PyObject *channel_take(Backlog *input) {
    size_t length;
    if (backlog_length(input) < sizeof length) {
        return NULL;
    }
    memcpy(&length, backlog_bytes(input), sizeof length);
    if (backlog_length(input) - sizeof length < length) {
        return NULL;
    }
    PyObject *message = PyMarshal_ReadObjectFromString(backlog_bytes(input) + sizeof length, (Py_ssize_t)length);
    backlog_consume(input, sizeof length + length);
    return message;
}

void channel_send(int descriptor, PyObject *message) {
    Buffer output = {0};
    if (message == NULL || channel_put(&output, message) < 0) {
        PyErr_Clear();
    }
    for (size_t done = 0; done < output.length;) {
        ssize_t sent = send(descriptor, output.bytes + done, output.length - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR) {
            break;
        }
        done += Py_MAX(sent, 0);
    }
    free(output.bytes);
}

static bool receive_exactly(int descriptor, void *bytes, size_t length) {
    PyThreadState *thread = PyEval_SaveThread();
    size_t done = 0;
    while (done < length) {
        ssize_t received = recv(descriptor, (char *)bytes + done, length - done, 0);
        if (received == 0 || (received < 0 && errno != EINTR)) {
            break;
        }
        done += Py_MAX(received, 0);
    }
    PyEval_RestoreThread(thread);
    return done == length;
}

PyObject *channel_receive(int descriptor) {
    size_t length;
    if (!receive_exactly(descriptor, &length, sizeof length)) {
        return NULL;
    }
    OWNED_TEXT bytes = allocate(length, 1);
    return receive_exactly(descriptor, bytes, length) ? PyMarshal_ReadObjectFromString(bytes, (Py_ssize_t)length)
                                                      : NULL;
}
