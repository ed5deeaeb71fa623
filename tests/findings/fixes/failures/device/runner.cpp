// Runs one method on ExecuTorch's runtime, and reports errors as the stock runners do.
// Arguments are NAME=VALUE; `Device.command` in application.py lists them.
//
// With -DREGISTRATION=STATEMENT, this file is instead a library that holds that statement.

#ifdef REGISTRATION
#include <cmath>

#include <executorch/extension/kernel_util/make_boxed_from_unboxed_functor.h>
#include <executorch/runtime/backend/interface.h>

using executorch::aten::Tensor;
using namespace executorch::runtime;

Tensor& your_function(KernelRuntimeContext&, const Tensor& x, Tensor& out) {
  for (ssize_t i = 0; i < x.numel(); ++i) {
    out.mutable_data_ptr<float>()[i] = std::lgamma(x.const_data_ptr<float>()[i]);
  }
  return out;
}

// Runs any delegate as `x + x`.
struct Doubler : BackendInterface {
  bool is_available() const override {
    return true;
  }
  Result<DelegateHandle*> init(BackendInitContext&, FreeableBuffer* blob, ArrayRef<CompileSpec>)
      const override {
    return blob;
  }
  Error execute(BackendExecutionContext&, DelegateHandle*, Span<EValue*> args) const override {
    Tensor x = args[0]->toTensor(), out = args[args.size() - 1]->toTensor();
    for (ssize_t i = 0; i < x.numel(); ++i) {
      out.mutable_data_ptr<float>()[i] = 2 * x.const_data_ptr<float>()[i];
    }
    return Error::Ok;
  }
};

REGISTRATION;

#else
#include <cstdio>
#include <fstream>
#include <map>
#include <sstream>
#include <vector>

#include <executorch/devtools/etdump/etdump_flatcc.h>
#include <executorch/extension/data_loader/buffer_data_loader.h>
#include <executorch/extension/data_loader/file_data_loader.h>
#include <executorch/extension/flat_tensor/flat_tensor_data_map.h>
#include <executorch/runtime/executor/program.h>
#include <executorch/runtime/platform/platform.h>
#include <executorch/runtime/platform/runtime.h>

using executorch::aten::DimOrderType, executorch::aten::SizesType, executorch::aten::StridesType;
using executorch::aten::ScalarType, executorch::aten::Tensor, executorch::aten::TensorImpl;
using namespace executorch::extension;
using namespace executorch::runtime;

static std::map<std::string, std::string> options;

static size_t number(const std::string& name, size_t otherwise) {
  return options.count(name) ? std::stoull(options[name]) : otherwise;
}

static void require(Error error, const std::string& report) {
  if (error != Error::Ok) {
    fprintf(stderr, "%s 0x%x\n", report.c_str(), static_cast<unsigned>(error));
    exit(1);
  }
}

template <typename T>
static T* take(Result<T> result, const std::string& report) {
  require(result.error(), report);
  return new T(std::move(*result));
}

static DataLoader* open_file(const std::string& path) {
  auto loader = take(FileDataLoader::from(path.c_str()), "FileDataLoader::from() failed:");
  if (!options.count("alignment")) {
    return loader;
  }
  // Put the file at an address that is a multiple of the alignment, and of nothing larger.
  alignas(4096) static char buffer[1 << 16];
  char* start = buffer + number("alignment", 0);
  size_t size = std::ifstream(path, std::ios::binary).read(start, 1 << 15).gcount();
  return new BufferDataLoader(start, size);
}

// An input is an integer, or a tensor: "DTYPE RANK", each dimension's size, stride and place in
// the dim order, and then its bytes.
static EValue parse_input(const std::string& text) {
  std::istringstream words(text);
  int64_t first, rank;
  if (!(words >> first >> rank)) {
    return EValue(first);
  }
  auto sizes = new SizesType[rank], strides = new StridesType[rank];
  auto order = new DimOrderType[rank];
  for (int i = 0, place; i < rank && words >> sizes[i] >> strides[i] >> place; ++i) {
    order[i] = place;
  }
  auto data = new uint8_t[text.size()];
  for (int i = 0, byte; words >> byte; ++i) {
    data[i] = byte;
  }
  return EValue(Tensor(new TensorImpl(ScalarType(first), rank, sizes, data, order, strides)));
}

static void save(const char* option, const void* data, size_t size) {
  std::ofstream(options[option], std::ios::binary).write(static_cast<const char*>(data), size);
}

int main(int argc, char** argv) {
  std::vector<EValue> inputs;
  runtime_init();
  for (int i = 1; i < argc; ++i) {
    std::string word = argv[i], name = word.substr(0, word.find('='));
    options[name] = word.substr(name.size() + 1);
    if (name == "input") {
      inputs.push_back(parse_input(options[name]));
    }
  }
  if (!number("logging", 1)) {
    register_pal(PalImpl::create([](auto...) {}, __FILE__));
  }

  std::string name = options.count("method") ? options["method"] : "forward";
  auto program = take(Program::load(open_file(options["program"])), "Failed to load program, error:");
  auto meta = take(program->method_meta(name.c_str()), "Failed to get method_meta for " + name + ":");
  FlatTensorDataMap* weights = nullptr;
  if (options.count("data")) {
    auto loaded = FlatTensorDataMap::load(open_file(options["data"]));
    weights = take(std::move(loaded), "FlatTensorDataMap::load() failed:");
  }

  std::vector<Span<uint8_t>> arenas;
  for (size_t i = 0; i < meta->num_memory_planned_buffers(); ++i) {
    size_t size = number("arena", meta->memory_planned_buffer_size(i).get());
    arenas.emplace_back(new uint8_t[size], size);
  }
  size_t method_bytes = number("method_pool", 1 << 20), temp_bytes = number("temp_pool", 1 << 20);
  MemoryAllocator method_pool(method_bytes, new uint8_t[method_bytes]);
  MemoryAllocator temp_pool(temp_bytes, new uint8_t[temp_bytes]);
  HierarchicalAllocator planned({arenas.data(), arenas.size()});
  MemoryManager memory(&method_pool, &planned, &temp_pool);
  executorch::etdump::ETDumpGen tracer;
  auto method = take(
      program->load_method(name.c_str(), &memory, &tracer, weights),
      "Loading of method " + name + " failed with status");

  std::string report = "Execution of method " + name + " failed with status";
  for (size_t left = number("iterations", 1); left > 0; --left) {
    require(method->set_inputs({inputs.data(), inputs.size()}), report);
    require(method->execute(), report);
  }
  Tensor output = method->get_output(0).toTensor();
  save("output", output.const_data_ptr(), output.nbytes());
  auto dump = tracer.get_etdump_data();
  save("etdump", dump.buf, dump.size);
}
#endif
