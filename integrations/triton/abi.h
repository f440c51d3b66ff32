#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <string>
#include <vector>

// The part of Triton's backend interface that Kiln uses, declared here since no package has its headers. The server
// supplies the functions when it loads the backend.
namespace kiln::triton {

constexpr uint32_t api_major = 1, config_version = 1;

struct Error;
struct Message;
struct Backend;
struct ServerModel;
struct ServerInstance;
struct Request;
struct Response;
struct Input;
struct Output;

enum class ErrorCode { invalid_argument = 3 };
enum class LogLevel { info, warning, error, verbose };
enum class MemoryType { cpu, pinned, gpu };
enum class InstanceKind { automatic, cpu, gpu, model };
enum class DataType {};
constexpr uint32_t release_all = 1, final_response = 1;

extern "C" {

Error* TRITONSERVER_ErrorNew(ErrorCode, const char* message);
void TRITONSERVER_ErrorDelete(Error*);
const char* TRITONSERVER_ErrorMessage(Error*);
Error* TRITONSERVER_LogMessage(LogLevel, const char* file, int line, const char* message);
Error* TRITONSERVER_MessageNewFromSerializedJson(Message**, const char* text, size_t bytes);
Error* TRITONSERVER_MessageSerializeToJson(Message*, const char** text, size_t* bytes);
Error* TRITONSERVER_MessageDelete(Message*);
const char* TRITONSERVER_DataTypeString(DataType);
DataType TRITONSERVER_StringToDataType(const char*);

Error* TRITONBACKEND_ApiVersion(uint32_t* major, uint32_t* minor);
Error* TRITONBACKEND_BackendConfig(Backend*, Message**);

Error* TRITONBACKEND_ModelBackend(ServerModel*, Backend**);
Error* TRITONBACKEND_ModelVersion(ServerModel*, uint64_t*);
Error* TRITONBACKEND_ModelRepository(ServerModel*, int* artifact_type, const char** folder);
Error* TRITONBACKEND_ModelConfig(ServerModel*, uint32_t version, Message**);
Error* TRITONBACKEND_ModelSetConfig(ServerModel*, uint32_t version, Message*);
Error* TRITONBACKEND_ModelAutoCompleteConfig(ServerModel*, bool*);
Error* TRITONBACKEND_ModelState(ServerModel*, void**);
Error* TRITONBACKEND_ModelSetState(ServerModel*, void*);

Error* TRITONBACKEND_ModelInstanceModel(ServerInstance*, ServerModel**);
Error* TRITONBACKEND_ModelInstanceKind(ServerInstance*, InstanceKind*);
Error* TRITONBACKEND_ModelInstanceDeviceId(ServerInstance*, int32_t*);
Error* TRITONBACKEND_ModelInstanceState(ServerInstance*, void**);
Error* TRITONBACKEND_ModelInstanceSetState(ServerInstance*, void*);
/// The times are nanoseconds of the steady clock.
Error* TRITONBACKEND_ModelInstanceReportStatistics(ServerInstance*, Request*, bool success, uint64_t start,
                                                   uint64_t compute_start, uint64_t compute_end, uint64_t end);
Error* TRITONBACKEND_ModelInstanceReportBatchStatistics(ServerInstance*, uint64_t batch, uint64_t start,
                                                        uint64_t compute_start, uint64_t compute_end, uint64_t end);

Error* TRITONBACKEND_RequestInput(Request*, const char* name, Input**);
Error* TRITONBACKEND_RequestOutputCount(Request*, uint32_t*);
Error* TRITONBACKEND_RequestOutputName(Request*, uint32_t index, const char**);
Error* TRITONBACKEND_RequestRelease(Request*, uint32_t flags);
Error* TRITONBACKEND_InputProperties(Input*, const char** name, DataType*, const int64_t** shape, uint32_t* rank,
                                     uint64_t* bytes, uint32_t* buffer_count);
/// The memory's type and device are a wish on the way in, and the truth on the way out.
Error* TRITONBACKEND_InputBuffer(Input*, uint32_t index, const void**, uint64_t* bytes, MemoryType*, int64_t* device);

Error* TRITONBACKEND_ResponseNew(Response**, Request*);
Error* TRITONBACKEND_ResponseSend(Response*, uint32_t flags, Error*);
Error* TRITONBACKEND_ResponseOutput(Response*, Output**, const char* name, DataType, const int64_t* shape,
                                    uint32_t rank);
Error* TRITONBACKEND_OutputBuffer(Output*, void**, uint64_t bytes, MemoryType*, int64_t* device);

}  // extern "C"

/// Throws, and frees, any error.
void check(Error* error);
/// For a call whose failure can be told to nobody else.
void log_failure(Error* error) noexcept;
void log(LogLevel level, const char* message) noexcept;

/// "FP32" for Kiln's "float32".
std::string type_name(const std::string& kiln_type);
/// Triton has no scalars, and serves them as lists of one.
inline std::vector<int64_t> served_shape(const std::vector<int64_t>& shape) {
  return shape.empty() ? std::vector<int64_t>{1} : shape;
}

/// For the functions that the server calls, which no exception may leave.
template <class Work>
Error* guarded(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    return TRITONSERVER_ErrorNew(ErrorCode::invalid_argument, error.what());
  }
}

}  // namespace kiln::triton
